"""Text as editors and spreadsheets save it."""

import codecs
import gzip
import zlib

from rsweep import storage
from rsweep.errors import DataError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def extension(location: str) -> str:
    """In lower case, without the dot and without a final `.gz`."""
    name = location.rpartition("/")[2].lower().removesuffix(".gz")
    return name.rpartition(".")[2] if "." in name else ""


def read_text(location: str) -> str:
    content = storage.read(location)
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DataError(f"{location}: this gzip file is damaged: {error}") from error
    text = decode_text(content).rstrip("\0\x1a")
    if "\0" in text:
        raise DataError(f"{location}: this is not a text file. Check that its extension fits its content.")
    return text


def decode_text(content: bytes) -> str:
    """UTF-8, UTF-16 with or without its mark, and else the Western Windows code page."""
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return content.decode(encoding, errors="replace")
    head = content[:2000]
    for start, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if head[start::2].count(0) > len(head) / 4 > head[1 - start :: 2].count(0) * 4:
            return content.decode(encoding, errors="replace")
    try:
        return content.decode("utf-8").lstrip("\ufeff")
    except UnicodeDecodeError:
        # One stray byte must not turn all the other letters of a UTF-8 file into pairs of signs.
        return content.decode("utf-8", errors="rsweep.windows").lstrip("\ufeff")


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error("rsweep.windows", _as_windows)
