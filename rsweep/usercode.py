"""Loading the user's own code, and hashing it for keys."""

import ast
import hashlib
import importlib
import importlib.util
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from rsweep.errors import SpecError, suggest

_HELPERS: set[str] = set()  # the modules that users' files brought in
_VERSIONS: dict[str, str] = {}  # of each file or module, the code that this process saw last


def is_reference(source: object) -> bool:
    """Whether a source reads `file.py:name` or `package.module:name`."""
    if not isinstance(source, str):
        return False
    where, _, name = source.rpartition(":")
    named = all(part.isidentifier() for part in name.split("."))
    return named and (where.endswith(".py") or all(part.isidentifier() for part in where.split(".")))


def load_object(reference: str) -> Any:
    """The object that `file.py:name` or `package.module:name` names. This runs the module."""
    where, _, name = reference.rpartition(":")
    try:
        found: Any = _load_file(Path(where)) if where.endswith(".py") else importlib.import_module(where)
    except (SpecError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise SpecError(f"{where} cannot be imported: {type(error).__name__}: {error}") from error
    for part in name.split("."):
        if not hasattr(found, part):
            known = (word for word in dir(found) if not word.startswith("_"))
            raise SpecError(f'{where} has no "{part}".{suggest(part, known)}')
        found = getattr(found, part)
    return found


def source_file(reference: str) -> Path | None:
    where = reference.rpartition(":")[0]
    if where.endswith(".py"):
        return Path(where)
    try:
        found = importlib.util.find_spec(where)
    except (ImportError, ValueError):
        return None
    return Path(found.origin) if found and found.origin and found.origin.endswith(".py") else None


def local_files(file: Path) -> list[Path]:
    """A Python file and, in turn, every file beside it or in its package that it imports."""
    root = file.parent
    while (root / "__init__.py").exists():
        root = root.parent
    found, waiting = [], [file]
    while waiting:
        if (path := waiting.pop()) not in found and path.is_file():
            found.append(path)
            waiting.extend(_imported(path, {root, file.parent}))
    return found


def code_digest(reference: str) -> str:
    """A hash of the code behind a reference that does not depend on where the files lie."""
    file = source_file(reference)
    contents = sorted(path.read_bytes() for path in local_files(file)) if file else []
    where, _, name = reference.rpartition(":")
    digest = hashlib.sha256(b"\0".join(contents)).hexdigest()
    if file and not where.endswith(".py") and _VERSIONS.setdefault(where, digest) != digest:
        _forget_package(local_files(file))
        _VERSIONS[where] = digest
    return hashlib.sha256(f"{name} {digest}".encode()).hexdigest()


def _imported(path: Path, roots: set[Path]) -> list[Path]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return []
    candidates = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names, bases = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            names = [".".join(filter(None, [node.module, alias.name])) for alias in node.names]
            bases = {path.parents[node.level - 1]} if 0 < node.level <= len(path.parents) else roots
        else:
            continue
        for base in bases:
            for parts in (name.split(".") for name in names):
                for stem in (base.joinpath(*parts[: end + 1]) for end in range(len(parts))):
                    candidates += [stem.with_name(f"{stem.name}.py"), stem / "__init__.py"]
    return candidates


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise SpecError(f"{path} does not exist. A relative path starts at the spec file.")
    # Named by content, so an edited file is run again in a notebook or a warm worker.
    name = "rsweep_user_" + hashlib.sha256(f"{path}{code_digest(f'{path}:')}".encode()).hexdigest()[:16]
    if name not in sys.modules or _VERSIONS.get(str(path)) != name:
        _forget_helpers(path)
        _VERSIONS[str(path)] = name
        if str(path.parent) in sys.path:
            sys.path.remove(str(path.parent))
        sys.path.insert(0, str(path.parent))
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module
        try:
            exec(compile(path.read_bytes(), str(path), "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _forget_package(files: list[Path]) -> None:
    """Drop modules that were edited after their import, or their old code would fill the new code's cells."""
    edited = set(map(str, files))
    for name, module in list(sys.modules.items()):
        if name != "__main__" and (file := getattr(module, "__dict__", {}).get("__file__")) in edited:
            del sys.modules[name]
            _drop_recent_bytecode(Path(str(file)))


def _forget_helpers(path: Path) -> None:
    """Drop the local modules that an earlier file brought in, which may be stale or another folder's."""
    for helper in local_files(path)[1:]:
        if not helper.is_relative_to(path.parent):
            continue
        name = ".".join(helper.relative_to(path.parent).with_suffix("").parts).removesuffix(".__init__")
        if name in _HELPERS or name not in sys.modules:
            _HELPERS.add(name)
            sys.modules.pop(name, None)
            _drop_recent_bytecode(helper)
    importlib.invalidate_caches()


def _drop_recent_bytecode(file: Path) -> None:
    """Bytecode is trusted by size and whole seconds, so a quick edit would go unseen."""
    cached = Path(importlib.util.cache_from_source(str(file)))
    with suppress(OSError):  # there is none, or the folder is read-only
        if cached.stat().st_mtime <= file.stat().st_mtime + 2:
            cached.unlink()
