"""Keeps passwords and tokens out of manifests, logs and messages."""

import functools
import re

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:token|password|passwd|pwd|passphrase|secrets?|credentials?|authorization|auth"
    r"|(?:api|access|secret|private|account|license)_?key(?:_id)?)$"
)
# A tokenizer's special tokens are settings.
_VOCABULARY = re.compile(r"(?:^|_)(?:mask|pad|unk|bos|eos|sep|cls|start|end|stop|gap)_token$")
_USER = re.compile(r"(?<=://)([^\s/:@]{0,256})(:[^\s/]{0,2048}|:(?!\d+/)[^\s@]{0,256})?@")
_PAIR = re.compile(r"(?<![\w.-])([\w.-]{1,200})=")
_VALUE = re.compile(r"[^\s&;\"']+")
_SIGNED = re.compile(r"(?i)^(?:key|sig)$|signature$")  # secret only in a URL's query
_BEARER = re.compile(r"\b(Bearer) [\w.~+/=-]{8,}")


@functools.lru_cache(1024)
def is_secret(name: str) -> bool:
    """Whether a key's name says that its value is a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _VOCABULARY.search(words)


def redact(text: str) -> str:
    """The text without passwords in URLs, tokens in queries and the values of `token=…` and its like."""
    text = _USER.sub(lambda user: f"{user[1]}:{HIDDEN}@" if user[2] else f"{HIDDEN}@", text)
    text = _BEARER.sub(rf"\1 {HIDDEN}", text)
    kept, done = [], 0
    for pair in _PAIR.finditer(text):
        in_query = text[pair.start() - 1 : pair.start()] in ("?", "&")
        is_hidden = pair.start() >= done and (is_secret(pair[1]) or (in_query and _SIGNED.search(pair[1])))
        if is_hidden and (value := _VALUE.match(text, pair.end())):
            kept += [text[done : pair.end()], HIDDEN]
            done = value.end()
    return "".join([*kept, text[done:]])
