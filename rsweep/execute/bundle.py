"""What travels with a submitted sweep: the spec, the user's code and small files, and rsweep itself."""

import copy
import json
import logging
import os
import re
import sysconfig
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from typing import Any

import rsweep
from rsweep import storage, usercode
from rsweep.errors import SpecError, some
from rsweep.spec import Spec, describe, dump
from rsweep.spec.secrets import HIDDEN
from rsweep.spec.types import DataSpec

# Ray unpacks a job under another path on each node. The driver and every worker go into that folder, so this
# one absolute path names the same file for all of them.
ROOT = "/proc/self/cwd/files"
ORDERS = "job.json"
SECRETS = "RSWEEP_JOB_SECRETS"
MOST_BYTES = 400 * 2**20  # Ray takes 512 MiB
_HUBS = ("timm:", "torchvision:", "hf:")

Key = tuple[str | int, ...]

log = logging.getLogger("rsweep")


@dataclass(frozen=True)
class Bundle:
    spec: dict[str, Any]  # with paths as the cluster sees them, and without secrets
    secrets: list[tuple[Key, Any]]
    files: dict[str, Path]  # by their name in the archive

    def write(self, archive: Path, arguments: Sequence[str]) -> None:
        package = Path(rsweep.__file__).parent
        own = {f"rsweep/{file.relative_to(package).as_posix()}": file for file in _files_below(package)}
        with zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed:
            packed.writestr(ORDERS, json.dumps({"spec": self.spec, "arguments": list(arguments)}))
            for name, file in {**self.files, **own}.items():
                packed.write(file, name)


def gather(spec: Spec, include: Sequence[str] = (), mounted: Sequence[str] = ()) -> Bundle:
    """Code always travels. Data and weights do while they fit, unless they lie below a `mounted` folder."""
    tree = dump(spec)
    code = [Path(path) for path in include]
    files: dict[str, Path] = {}
    heaps: dict[Key, list[Path]] = {}
    for key, text in _texts(tree):
        if (file := _code_file(text)) and not is_below(str(file), mounted):
            code += usercode.local_files(file)
            _put(tree, key, ROOT + text)
        elif key[-1] in ("source", "target") and not file and not text.startswith(_HUBS):
            files |= _module_files(text)
        if (path := _data_path(key, text)) and not is_below(path, mounted) and (found := _expanded(path)):
            heaps[key] = found
    for needed in code:
        if not needed.exists():
            raise SpecError(f"{needed} does not exist, so it cannot be sent to the cluster.")
        files |= _named(needed)
    if (room := MOST_BYTES - _bytes(files)) < 0:
        raise SpecError(f"The code and --include come to over {MOST_BYTES >> 20} MiB. Mount the large files.")
    for key, heap in _fitting(spec, heaps, room).items():
        files |= heap
        _put(tree, key, re.sub(r"^(hf:)?", rf"\1{ROOT}", _get(tree, key)))
    secrets = [(key, _get(tree, key)) for key, text in _texts(describe(spec)) if HIDDEN in text]
    for key, _ in secrets:
        _put(tree, key, HIDDEN)
    return Bundle(tree, secrets, files)


def with_secrets(spec: dict[str, Any], secrets: Sequence[tuple[Key, Any]]) -> dict[str, Any]:
    whole = copy.deepcopy(spec)
    for key, value in secrets:
        _put(whole, key, value)
    return whole


def is_below(path: str, folders: Sequence[str]) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in folders)


def _fitting(spec: Spec, heaps: dict[Key, list[Path]], room: int) -> dict[Key, dict[str, Path]]:
    """The smallest first. A table goes only together with the files that it points to."""
    named = {}
    for key, paths in heaps.items():
        if (files := _within(paths, room)) is not None:
            files = _within([*paths, *_pointed_to(spec, key)], room)
        if files is not None:
            named[key] = files
    chosen: dict[Key, dict[str, Path]] = {}
    for key in sorted(named, key=lambda key: _bytes(named[key])):
        more = {
            name: file for name, file in named[key].items() if all(name not in c for c in chosen.values())
        }
        if _bytes(more) <= room:
            chosen[key], room = more, room - _bytes(more)
    if left := [heaps[key][0] for key in heaps if key not in chosen]:
        log.warning("Too large to send, so every node must have it at this path: %s", some(left))
    return chosen


def _pointed_to(spec: Spec, key: Key) -> list[Path]:
    if key[-2:] != ("data", "source"):
        return []
    from rsweep.data.index import open_source

    data: DataSpec | None = spec.data if len(key) == 2 else spec.robustness[str(key[1])].data
    assert data
    tables = [
        path for path in _expanded(data.source) if path.is_file() and path.suffix not in (".npy", ".npz")
    ]
    unlabelled = (data.model_copy(update={"source": str(table), "labels": None}) for table in tables)
    locations = {location for one in unlabelled for location in open_source(one).reader.locations}
    return [Path(location) for location in sorted(locations) if Path(location).exists()]


def _within(paths: Sequence[Path], room: int) -> dict[str, Path] | None:
    """It stops early, as a data set may have millions of files."""
    files = {}
    for file in (file for path in paths for file in _files_below(path)):
        if (name := f"files{file}") not in files:
            files[name] = file
            if (room := room - file.stat().st_size - 200) < 0:
                return None
    return files


def _code_file(text: str) -> Path | None:
    where = text.rpartition(":")[0]
    is_code = text.startswith("/") and where.endswith(".py") and usercode.is_reference(text)
    return Path(where) if is_code and Path(where).is_file() else None


def _module_files(text: str) -> dict[str, Path]:
    """A module of the user's own, laid where Python will find it. Installed ones are the image's job."""
    file = usercode.source_file(text) if usercode.is_reference(text) and not text.startswith("/") else None
    if file is None or {"site-packages", "dist-packages"} & set(file.parts):
        return {}
    if file.is_relative_to(sysconfig.get_path("stdlib")):
        return {}
    root = file.parents[text.partition(":")[0].count(".") + (file.name == "__init__.py")]
    found = [*usercode.local_files(file), *(folder / "__init__.py" for folder in file.parents)]
    return {p.relative_to(root).as_posix(): p for p in found if p.is_file() and p.is_relative_to(root)}


def _data_path(key: Key, text: str) -> str | None:
    path = text.removeprefix("hf:")
    is_path = key[-1] in ("source", "weights") and "args" not in key[2:] and path.startswith("/")
    return path if is_path and not usercode.is_reference(path) else None


def _expanded(path: str) -> list[Path]:
    """What stands at a path here: with each stored level, and an ONNX model's external weights."""
    if "{" in path:
        pattern = "*".join(map(escape, re.split(r"\{\w+\}", path)))
        return sorted(Path("/").glob(pattern.lstrip("/")))
    beside = [Path(f"{path}{ending}") for ending in (".data", "_data") if path.endswith(".onnx")]
    return [one for one in [Path(path), *beside] if one.exists()]


def _files_below(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, subfolders, names in os.walk(path, followlinks=True):
        subfolders[:] = [name for name in subfolders if name[0] != "." and name != "__pycache__"]
        # Hidden files are no samples, and they are where keys are kept.
        yield from (file for name in names if name[0] != "." and (file := Path(folder, name)).is_file())


def _named(path: Path) -> dict[str, Path]:
    return {f"files{file}": file for file in _files_below(Path(storage.resolve(path)))}


def _bytes(files: dict[str, Path]) -> int:
    return sum(file.stat().st_size for file in files.values())


def _texts(tree: Any, key: Key = ()) -> list[tuple[Key, str]]:
    if isinstance(tree, str):
        return [(key, tree)]
    items = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    return [found for name, item in items for found in _texts(item, (*key, name))]


def _get(tree: Any, key: Sequence[str | int]) -> Any:
    return _get(tree[key[0]], key[1:]) if key else tree


def _put(tree: Any, key: Sequence[str | int], value: Any) -> None:
    _get(tree, key[:-1])[key[-1]] = value
