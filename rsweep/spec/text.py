"""The text of a spec file, however an editor or a word processor saved it."""

import codecs
import re
from pathlib import Path

from rsweep import storage
from rsweep.errors import SpecError
from rsweep.spec import limits
from rsweep.spec.secrets import redact

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ODD_SPACES = "\xa0\u2007\u2009\u202f\u3000"
# Straight quotes come first, so that whatever stands inside them is left alone.
_TYPESET = re.compile(
    r"""(?:^|(?<=[\s\[{,]))(?:"(?:[^"\\\n]|\\.){0,2000}"|'[^'\n]{0,2000}'"""
    r"""|[“”„](?P<double>[^“”„\n]{0,2000})[“”]|[‘’‚](?P<single>[^‘\n]{0,2000}?)[’‘](?!\w))"""
    rf"|(?P<space>[{_ODD_SPACES}])|(?P<nothing>[\u200b\ufeff])"
)


def read_text(location: str) -> str:
    """A file's text, with Unix line ends."""
    name = redact(location)
    try:
        # A pipe is a fine spec, and an endless one must be cut short.
        with storage.open_input(location) if storage.is_uri(location) else Path(location).open("rb") as file:
            content = bytes(file.read(limits.FILE_BYTES + 1))
    except FileNotFoundError:
        raise SpecError(f"{name}: no such file. `rsweep init` writes a starter spec.") from None
    except IsADirectoryError:
        raise SpecError(f"{name}: this is a folder. Give the spec's YAML file.") from None
    except (OSError, ValueError) as error:
        raise SpecError(f"{name}: cannot be read: {redact(str(error))}") from None
    if len(content) > limits.FILE_BYTES:
        raise SpecError(f"{name}: a spec may be {limits.FILE_BYTES // 2**20} MiB at most. Is this the spec?")
    text = _decode(content).rstrip("\x1a")  # DOS tools end a file with Ctrl-Z
    if re.search(r"[\x00-\x08\x0e-\x1f]", text) or text.startswith("{\\rtf"):
        raise SpecError(f"{name}: this is not plain text. Give the spec's YAML file, saved as UTF-8.")
    text = re.sub(r"\r{1,2}\n|\r", "\n", text)
    # A spec that was copied from a page with its code fence. Blank lines keep the line numbers.
    return re.sub(r"(?m)^```\w*[ \t]*$", "", text) if text.lstrip().startswith("```") else text


def untypeset(text: str) -> str:
    """Undo what a word processor or a web page does to YAML: curly quotes and odd spaces."""
    return text if text.isascii() else _TYPESET.sub(_plain, text)


def _plain(match: re.Match[str]) -> str:
    if match.lastgroup in ("double", "single"):
        return "'" + match[match.lastgroup].replace("'", "''") + "'"
    return {"space": " ", "nothing": "", None: match[0]}[match.lastgroup]


def _decode(content: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and content[:2].count(0) == 1:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    try:
        return content.decode(encoding)
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
