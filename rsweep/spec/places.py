"""Where each key of a spec was written, so that an error can point there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from rsweep.errors import SpecError
from rsweep.spec.secrets import redact

Key = tuple[str | int, ...]


@dataclass
class Places:
    """Takes no part in comparisons: two specs that say the same are equal wherever they came from."""

    file: str = field(default="", compare=False)
    folder: Path | None = field(default=None, compare=False)  # None: the current folder
    lines: dict[Key, int] = field(default_factory=dict, compare=False, repr=False)  # by key as written
    overrides: dict[Key, int] = field(default_factory=dict, compare=False, repr=False)  # counted from 1
    spellings: dict[Key, Key] = field(default_factory=dict, compare=False, repr=False)  # typed to written

    def written(self, key: Key) -> Key:
        """A key of the typed spec as its author spelled it: `models.net.weights` was `model.weights`."""
        found: Key = ()
        for length, part in enumerate(key, 1):
            found = self.spellings.get(key[:length], (*found, part))
        return found

    def override(self, key: Key) -> int:
        """The number of the last override that set this key or one above it; 0 if none did."""
        key = self.written(key)
        return max(self.overrides.get(key[:length], 0) for length in range(len(key) + 1))

    def where(self, key: Key) -> str:
        written = self.written(key)
        lines = (self.lines.get(written[:length]) for length in range(len(written), 0, -1))
        line = next(filter(None, lines), None)
        origin = "override" if self.override(key) else f"{self.file}:{line}" if line else self.file
        return ": ".join(filter(None, [origin, ".".join(map(str, written))]))


@dataclass(frozen=True)
class At:
    """One key of a spec that is being read. `at / "name"` is the key below it."""

    places: Places
    key: Key = ()

    def __truediv__(self, part: str | int) -> "At":
        return At(self.places, (*self.key, part))

    def __str__(self) -> str:
        return self.places.where(self.key)

    @property
    def override(self) -> int:
        return self.places.override(self.key)

    @property
    def folder(self) -> Path:
        """What a relative path at this key is relative to."""
        return Path.cwd() if self.override or self.places.folder is None else self.places.folder

    def was(self, other: "At") -> None:
        """Note that the value now at this key was written at another."""
        self.places.spellings[self.key] = self.places.written(other.key)

    def error(self, message: str) -> SpecError:
        text = redact(": ".join(filter(None, [str(self), message])))
        return SpecError(text if len(text) <= 1000 else f"{text[:600]} … {text[-300:]}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this place before an error that knows none."""
        try:
            yield
        except SpecError as error:
            raise self.error(str(error)) from None


def shown(value: object) -> str:
    """A value for a message: short, and never a live object's own text."""
    if isinstance(value, str):
        text = redact(value[:2000])
        return f'"{text[:60]}…"' if len(text) > 60 else f'"{text}"'
    if value is None or isinstance(value, bool):
        return {None: "nothing", True: "true", False: "false"}[value]
    if isinstance(value, int | float):
        return f"{value:g}" if isinstance(value, float) or abs(value) < 1e15 else "a huge number"
    return "a mapping" if isinstance(value, dict) else f"a {type(value).__name__}"
