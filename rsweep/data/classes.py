"""From labels as the data has them to the model's classes. A label is never shifted on a guess."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import polars as pl

from rsweep.catalog.metrics import Task
from rsweep.data.cells import as_numbers
from rsweep.data.names import NameIndex, imagenet_classes, is_imagenet, plain
from rsweep.data.types import Classes, Dataset
from rsweep.errors import DataError, some, suggest
from rsweep.spec.types import DataSpec

_warn = logging.getLogger("rsweep").warning
_POLARITY = {
    **dict.fromkeys(["true", "yes", "y", "t", "positive", "pos", "active", "actives", "ligand", "binder"], 1),
    **dict.fromkeys(
        ["false", "no", "n", "f", "negative", "neg", "inactive", "inactives", "decoy", "decoys"], 0
    ),
    "non binder": 0,
}


def guess_task(dataset: Dataset) -> Task | None:
    """Regression where the labels are numbers and not all whole; else the labels do not tell."""
    labels = _source_labels(dataset)["label"]
    return "regression" if labels.dtype.is_float() and (labels != labels.floor()).any() else None


def resolve_labels(dataset: Dataset, spec: DataSpec, classes: Classes, task: Task) -> Dataset:
    """Make `label` a class index, a number or text, judging by the labels of the whole data set."""
    everything = _source_labels(dataset)
    index = dataset.index
    if everything["label"].null_count() == everything.height:
        dtype = {"regression": pl.Float64, "generation": pl.String}.get(task, pl.Int64)
        return replace(
            dataset, index=index.with_columns(label=pl.lit(None, dtype)), class_names=classes.names
        )
    raw = index["_label"] if "_label" in index.columns else index["label"]
    names = None
    if task == "generation":
        labels = index["_label_text"] if "_label_text" in index.columns else raw.cast(pl.String)
    elif task == "regression":
        _check_numbers(everything)
        labels = as_numbers(raw)
    else:
        count = classes.count or (len(classes.names) if classes.names else None)
        count = 2 if count == 1 or (count is None and task == "ranking") else count
        as_text = raw.dtype == pl.String or "_label_text" in index.columns
        values = everything["label"].unique().sort().to_list()
        found = _Labels(everything, values, as_text, dataset.label_names)
        mapping, names = _to_classes(found, spec, replace(classes, count=count))
        if task == "ranking" and any(
            _POLARITY.get(plain(str(one))) == 1 - mapping[one] for one in values if isinstance(one, str)
        ):
            raise DataError(
                "Ranking takes class 1 as the actives, but the model's class names put them first. "
                "Swap its outputs and names."
            )
        labels = raw.replace_strict(values, [mapping[value] for value in values], return_dtype=pl.Int64)
    return replace(dataset, index=index.with_columns(label=labels, _label=raw), class_names=names)


@dataclass(frozen=True)
class _Labels:
    samples: pl.DataFrame
    values: list[Any]  # distinct and sorted
    as_text: bool  # they were written as text, even if they are numerals
    names: tuple[str, ...] | None

    def refuse(self, values: Sequence[Any], problem: str, fix: str) -> NoReturn:
        ids = self.samples.filter(pl.col("label").is_in(list(values)))["sample_id"]
        raise DataError(f"{problem}: {some(values)} (samples {some(ids)}). {fix}".strip())


_Resolved = tuple[dict[Any, int], tuple[str, ...] | None]


def _to_classes(labels: _Labels, spec: DataSpec, classes: Classes) -> _Resolved:
    numbers = [_whole(value) for value in labels.values]
    if None not in numbers:
        return _from_numbers(labels, dict(zip(labels.values, numbers, strict=True)), spec, classes)
    if isinstance(labels.values[0], float) and not classes.names:
        odd = [value for value, number in zip(labels.values, numbers, strict=True) if number is None]
        labels.refuse(
            odd, "These labels are not classes", "For a model that predicts a number, set task: regression."
        )
    return _from_words(labels, classes)


def _from_numbers(labels: _Labels, numbers: dict[Any, Any], spec: DataSpec, classes: Classes) -> _Resolved:
    count, present = classes.count, set(numbers.values())
    if spec.first_label is not None:
        numbers = {value: number - spec.first_label for value, number in numbers.items()}
    elif labels.names is None and (by_name := _numerals_as_names(labels, numbers, spec, classes)):
        return by_name, classes.names
    elif count in (2, None) and present == {-1, 1}:
        return {value: int(number == 1) for value, number in numbers.items()}, classes.names
    elif (
        min(present) == 1 and present == set(range(1, len(present) + 1)) and 1 < len(present) < (count or 1e9)
    ):
        _warn(
            "No sample has label 0. If the labels count from 1, set data.first_label: 1; if not, set it to 0."
        )
    if labels.names and all(0 <= number < len(labels.names) for number in numbers.values()):
        return _through_own_names(labels, numbers, classes)
    if outside := [value for value, number in numbers.items() if number < 0 or (count and number >= count)]:
        from_one = spec.first_label is None and min(present) >= 1 and max(present) == count
        # Even 1 to 10 for ten classes is not certain: in SVHN, 10 is the digit 0.
        fix = "If the labels count from 1, set data.first_label: 1." if from_one else _NAME_THEM
        span = f"0 to {count - 1}" if count else "counted from 0"
        labels.refuse(outside, f"These labels are not among the model's classes, {span}", fix)
    if isinstance(labels.values[0], str) and list(numbers.values()) != sorted(numbers.values()):
        _warn(
            "Folder names are taken as class numbers, so 10 is class 10. A model trained with ImageFolder "
            "has them in text order (0, 1, 10, 2): for that, list them so in model.class_names."
        )
    return numbers, classes.names


def _numerals_as_names(
    labels: _Labels, numbers: dict[Any, int], spec: DataSpec, classes: Classes
) -> dict[Any, int] | None:
    """For a model whose classes are called "1" to "5", or "3" and "7"."""
    places = {_whole(name): place for place, name in enumerate(classes.names or ())}
    if (spec.labels and spec.labels.encoding) or not all(number in places for number in numbers.values()):
        return None
    by_name = {value: places[number] for value, number in numbers.items()}
    if by_name == numbers or not all(0 <= number < (classes.count or 0) for number in numbers.values()):
        return by_name
    taken = "names; for indices, set data.first_label: 0" if labels.as_text else "indices"
    _warn("The labels could be class indices or the model's class names. They are taken as %s.", taken)
    return by_name if labels.as_text else None


def _through_own_names(labels: _Labels, numbers: dict[Any, int], classes: Classes) -> _Resolved:
    """The data names its own numbers, as one-hot columns do, and the model may have them in another order."""
    own = labels.names or ()
    places = {value: _finder(classes, own)(own[number]) for value, number in numbers.items()}
    if None not in places.values():
        return {value: place or 0 for value, place in places.items()}, classes.names or _imagenet_names(
            classes
        )
    agree = all(place in (None, numbers[value]) for value, place in places.items())
    if not agree or classes.count not in (None, len(own)):
        unknown = [value for value, place in places.items() if place is None]
        problem = f"These of the {len(own)} classes in the data ({some(own)}) match none of the model's"
        labels.refuse(unknown, problem, _NAME_THEM)
    return numbers, classes.names if _has_names(classes) else own


def _from_words(labels: _Labels, classes: Classes) -> _Resolved:
    words = {value: str(value) for value in labels.values}
    find = _finder(classes, list(words.values()))
    places = {value: find(word) for value, word in words.items()}
    unknown = [value for value, place in places.items() if place is None]
    if not unknown:
        return {value: place or 0 for value, place in places.items()}, classes.names or _imagenet_names(
            classes
        )
    if classes.count in (2, None) and (two := _by_polarity(labels, classes)):
        return two
    if _has_names(classes):
        problem = "These labels match none of the model's class names, or more than one"
        labels.refuse(
            unknown, problem, f"{suggest(str(unknown[0]), classes.names or ())} {_NAME_THEM}".strip()
        )
    spelled: dict[str, str] = {}
    for word in sorted(words.values()):
        spelled.setdefault(plain(word), word)
    # "Cat" beside "cat" is one class, unless the model has room for both, as one for letters does.
    order = sorted(set(words.values()) if classes.count == len(words) else spelled.values())
    if classes.count not in (None, len(order)) or (
        classes.count == len(words) != len(spelled) and len(order[0]) > 1
    ):
        problem = (
            f"The model has {classes.count} classes and no names for them, and the data has {len(spelled)}"
        )
        labels.refuse(unknown, problem, _NAME_THEM)
    _warn(
        "The model has no class names, so the labels are numbered in sorted order, as ImageFolder does: %s. "
        "If it was trained in another order, set model.class_names.",
        some(f"{place} = {word}" for place, word in enumerate(order)),
    )
    numbered = {word: place for place, word in enumerate(order)}
    return {
        value: numbered[word if word in numbered else spelled[plain(word)]] for value, word in words.items()
    }, tuple(order)


def _by_polarity(labels: _Labels, classes: Classes) -> _Resolved | None:
    sides = {value: _POLARITY.get(plain(str(value)), -1) for value in labels.values}
    if -1 in sides.values() or (
        len({plain(str(value)) for value in sides}) > 1 and len(set(sides.values())) < 2
    ):
        return None
    if _has_names(classes):
        named = [_POLARITY.get(plain(name)) for name in classes.names or ()]
        if named == [1, 0]:
            return {value: 1 - side for value, side in sides.items()}, classes.names
        return (sides, classes.names) if named == [0, 1] or isinstance(labels.values[0], bool) else None
    by_side = {side: str(value) for value, side in sides.items()}
    if len(by_side) == 2 and by_side[1] < by_side[0]:
        _warn(
            '"%s" is class 1 and "%s" class 0. For another order, set model.class_names.',
            by_side[1],
            by_side[0],
        )
    return sides, (by_side[0], by_side[1]) if len(by_side) == 2 else classes.names


def _finder(classes: Classes, words: Sequence[str]) -> Callable[[str], int | None]:
    own = NameIndex(classes)
    if classes.count != 1000 or all(own.find(word) is not None for word in words):
        return own.find
    if _has_names(classes) and not is_imagenet(classes):
        return own.find
    imagenet = NameIndex(imagenet_classes())
    return lambda word: place if (place := own.find(word)) is not None else imagenet.find(word)


def _imagenet_names(classes: Classes) -> tuple[str, ...] | None:
    return imagenet_classes().names if classes.count == 1000 else None


def _has_names(classes: Classes) -> bool:
    """LABEL_0 and LABEL_1, which Hugging Face fills in, say nothing."""
    return any(name != f"LABEL_{place}" for place, name in enumerate(classes.names or ()))


def _whole(value: Any) -> int | None:
    if isinstance(value, str):
        match = re.fullmatch(r"\s*([+-]?[0-9]{1,18})(?:[.,]0+)?\s*", value)
        return int(match[1]) if match else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return int(value) if float(value).is_integer() else None


def _check_numbers(samples: pl.DataFrame) -> None:
    wrong = samples.filter(~as_numbers(samples["label"]).is_finite().fill_null(False))
    if wrong.height:
        raise DataError(
            f"Regression needs a number as each label, but these are not plain numbers: "
            f"{some(map(repr, wrong['label'].unique(maintain_order=True)))} (samples "
            f"{some(wrong['sample_id'])}). "
            "Write them as 1234.5, or check data.label."
        )


def _source_labels(dataset: Dataset) -> pl.DataFrame:
    return (
        dataset.index.select("sample_id", "label") if dataset.source_labels is None else dataset.source_labels
    )


_NAME_THEM = "Correct the labels, or list the model's classes in order in model.class_names."
