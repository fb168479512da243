"""Checks of the keyword arguments that a spec gives to `image.*`."""

from collections.abc import Sequence

from rsweep.errors import SpecError, suggest


def check_choice(algorithm: str, key: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise SpecError(f'image.{algorithm}: {key} cannot be "{value}".{suggest(str(value), choices)}')


def check_count(algorithm: str, key: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise SpecError(f"image.{algorithm}: {key} must be a whole number from 1 up, not {value!r}.")


def check_fill(algorithm: str, fill: object, named: Sequence[str] = ()) -> None:
    is_grey = isinstance(fill, int | float) and not isinstance(fill, bool) and 0 <= fill <= 1
    if not is_grey and fill not in named:
        others = "".join(f' or "{name}"' for name in named)
        raise SpecError(f"image.{algorithm}: fill must be from 0 (black) to 1 (white){others}, not {fill!r}.")
