"""Paths that no longer depend on the current folder. Nothing is opened here."""

import importlib.machinery
import os
import re
import unicodedata
from pathlib import Path
from typing import Any

from rsweep import storage
from rsweep.spec.places import At, shown

_MODULE = re.compile(r"[^\W\d]\w*(?:\.\w+)*:[^\W\d][\w.]*")
_HUBS = ("timm", "torchvision", "hf")


def path(value: Any, at: At) -> Any:
    """An absolute path. URIs and live objects stay as they are."""
    if not isinstance(value, str | os.PathLike):
        if isinstance(value, bool | int | float):
            raise at.error(f"needs a path, not {shown(value)}. Put a name like that in quotes.")
        if at.override or at.places.file:  # only Python can hand over the thing itself
            raise at.error(f"needs one path, not {shown(value)}.")
        return value
    text = os.fspath(value).strip()
    if not text:
        raise at.error("is empty. Give a path.")
    if re.search(r"[\x00-\x1f\x85\u2028\u2029]", text):
        raise at.error(
            "holds a control character: in double quotes, \\t and \\n are escapes. Use / in paths."
        )
    if "${" in text:
        raise at.error("${…} is not filled in. Write the path out, or give it as an override.")
    if text.startswith("package:"):
        return _in_package(text.removeprefix("package:").strip(), at)
    if os.name != "nt" and not storage.is_uri(text):
        if re.match(r"[A-Za-z]:[\\/]", text):
            raise at.error(f"{shown(text)} is on a Windows drive. Give its path on this machine.")
        if "\\" in text and not _exists(text, at):
            text = text.replace("\\", "/")
        if not text.isascii():  # macOS writes an accent as a character of its own
            spellings = (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))
            text = next((spelling for spelling in spellings if _exists(spelling, at)), text)
    try:
        return storage.resolve(text, at.folder)
    except RuntimeError:
        raise at.error(f"the home folder in {shown(text)} is not known. Write the path out.") from None


def code(value: Any, at: At) -> Any:
    """`file.py:name` with its file made absolute. A module's name and a live callable stay."""
    if not isinstance(value, str):
        return value
    file, _, name = (part.strip() for part in value.rpartition(":"))
    if value.strip().lower().endswith(".py") or (file.lower().endswith(".py") and not name):
        raise at.error(f"name the function or class too, as in {value.strip().rstrip(':')}:NAME.")
    return f"{path(file, at)}:{name}" if file.lower().endswith(".py") else value.strip()


def model_source(value: Any, at: At) -> Any:
    if not isinstance(value, str):
        return path(value, at)
    text = value.strip()
    hub, colon, name = (part.strip() for part in text.partition(":"))
    if colon and hub.lower() in _HUBS and not storage.is_uri(text):
        if not name:
            raise at.error(f"name the model too, as in {hub}:NAME.")
        on_disk = hub.lower() == "hf" and (name.startswith((".", "~")) or _exists(f"{name}/config.json", at))
        return f"{hub.lower()}:{path(name, at) if on_disk else name}"
    if re.search(r"\.py\s*(:|$)", text, re.IGNORECASE) or _MODULE.fullmatch(text):
        return code(text, at)
    if re.fullmatch(r"[A-Za-z]\w*", text) and not _exists(text, at):
        return f"torchvision:{text.lower()}"
    return text if re.fullmatch(r"[a-z_-]{2,}:[^/].*", text) else path(text, at)


def tracking_uri(value: Any, at: At) -> Any:
    if not isinstance(value, str):
        raise at.error(f"needs a URI such as sqlite:///mlflow.db, not {shown(value)}.")
    text = value.strip()
    if text.startswith("sqlite:///") and ":memory:" not in text:
        file, mark, options = text.removeprefix("sqlite:///").partition("?")
        return f"sqlite:///{path(file, at)}{mark}{options}"
    if not storage.is_uri(text) and text.endswith((".db", ".sqlite", ".sqlite3")):
        return f"sqlite:///{path(text, at)}"
    return text if ":" in text or text.startswith("databricks") else path(text, at)


def _in_package(text: str, at: At) -> str:
    """`foolbox/data` is that folder of the installed package, which is found without being imported."""
    name, _, inside = text.partition("/")
    found = importlib.machinery.PathFinder.find_spec(name) if name.isidentifier() else None
    if found is None or not found.submodule_search_locations:
        raise at.error(f"no package {shown(name)} is installed. Write it as package:NAME/FOLDER.")
    return storage.resolve(inside or ".", Path(next(iter(found.submodule_search_locations))))


def _exists(relative: str, at: At) -> bool:
    try:
        return Path(at.folder, relative).exists()
    except (OSError, ValueError):
        return False
