"""The types of single values, which take what people write: `10%`, `1/2`, `Clopper-Pearson`."""

import re
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BeforeValidator

from rsweep.errors import SpecError
from rsweep.spec.arithmetic import number
from rsweep.spec.places import shown
from rsweep.spec.shapes import fold

_SYNONYMS = {"images": "image", "table": "tabular", "smiles": "molecule", "exact": "clopper_pearson"}


def _number(value: Any) -> float:
    try:
        return number(value)
    except SpecError as error:
        raise ValueError(str(error)) from None


def _whole(value: Any) -> Any:
    # "1.000" is a thousand in much of the world, and pydantic would read it as 1.
    if isinstance(value, bool) or (isinstance(value, str) and re.search(r"[.,]", value)):
        raise ValueError(f"needs a whole number in plain digits, not {shown(value)}.")
    return value


Number = Annotated[float, BeforeValidator(_number)]
Whole = Annotated[int, BeforeValidator(_whole)]


def as_choice(value: Any, annotation: Any) -> Any:
    """A word in the spelling of the choice that it means, if the field has such choices."""
    if not isinstance(value, str):
        return value
    word = fold(value)
    for choice in _choices(annotation):
        if fold(choice) in (word, _SYNONYMS.get(word)):
            return choice
    return value


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for member in get_args(annotation) for choice in _choices(member)]
