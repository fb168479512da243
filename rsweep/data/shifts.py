"""Stored shifts: a ready perturbed copy of the data, paired with the clean samples by id."""

import logging
import os
from dataclasses import replace
from typing import Any

import polars as pl

from rsweep.catalog import Level
from rsweep.data.arrays import ArrayReader
from rsweep.data.index import open_source, shuffled
from rsweep.data.matching import match_ids
from rsweep.data.names import plain
from rsweep.data.readers import ImageReader, PartialReader
from rsweep.data.source import Source, row_numbers
from rsweep.data.types import Dataset, Reader
from rsweep.errors import DataError, some
from rsweep.spec.types import DataSpec

_SEVERITIES = 5
_MOST_MISSING = 0.25


def index_shift(
    spec: DataSpec, level: Level, clean: Dataset, seed: int, *, only_level: bool = True
) -> tuple[Dataset, bool]:
    """The samples of one level, and whether they are paired: the clean ids, in the clean order."""
    source = open_source(_at_level(spec, level, clean))
    if not _holds_level(spec.source):
        source = _one_severity(source, level, clean, only_level)
    if source.modality != clean.modality:
        raise DataError(
            f"{source.name} holds {source.modality} samples, but the clean data {clean.modality}."
        )
    originals = clean.index if clean.source_labels is None else clean.source_labels
    places = _partners(originals["sample_id"], source, clean.named)
    if places.count() == 0:
        shifted = shuffled(source, seed, spec.limit or clean.limit)
        return replace(shifted, reader=_like(shifted.reader, clean.reader)), False
    _check_pairs(originals, source, places)
    wanted = clean.index["sample_id"].replace_strict(originals["sample_id"], places)
    return _paired(source, wanted, clean), True


def _holds_level(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and "{level}" in os.fspath(source)


def _at_level(spec: DataSpec, level: Level, clean: Dataset) -> DataSpec:
    def filled(source: Any) -> Any:
        if not _holds_level(source):
            return source
        if level is None:
            raise DataError(f"{source} holds {{level}}, but its assessor has no ladder. Add level: [...].")
        text = level if isinstance(level, str) else str(float(level)).removesuffix(".0")
        return os.fspath(source).replace("{level}", text)

    labels = spec.labels and spec.labels.model_copy(update={"source": filled(spec.labels.source)})
    modality = spec.modality or (clean.modality if isinstance(clean.modality, str) else dict(clean.modality))
    return spec.model_copy(update={"source": filled(spec.source), "labels": labels, "modality": modality})


def _one_severity(source: Source, level: Level, clean: Dataset, only_level: bool) -> Source:
    """CIFAR-10-C keeps the five severities one after the other in one array."""
    count = source.samples.height
    if not isinstance(source.reader, ArrayReader) or source.named or count != _SEVERITIES * clean.total:
        if only_level:
            return source
        raise DataError(
            f"{source.name} would stand for every level of its ladder, the harshest too. Write {{level}} in "
            f"its path, or keep one level. An array of five severities needs {_SEVERITIES * clean.total:,} "
            f"samples, five for each clean one; this has {count:,}."
        )
    if level is None or isinstance(level, str) or level not in range(1, _SEVERITIES + 1):
        raise DataError(
            f"{source.name} holds five severities of {clean.total:,} samples, so its levels are 1 to 5, not "
            f"{level}."
        )
    rows = source.samples.slice((int(level) - 1) * clean.total, clean.total)
    return replace(source, samples=rows.with_columns(row_numbers(clean.total)["sample_id"]))


def _partners(ids: pl.Series, source: Source, named: bool) -> pl.Series:
    """For each clean sample, the row of its shifted copy, or null."""
    theirs = source.samples["sample_id"]
    # Row numbers alone do not make two sets one.
    if not named and not source.named and len(ids) != len(theirs):
        theirs = theirs.clear()
    places = match_ids(ids, theirs, source.name)
    if places.count() == 0 and named and source.named:  # the class folders may be called otherwise
        try:
            by_stem = match_ids(ids, theirs, source.name, strategy="stem")
        except DataError:  # names that repeat from folder to folder identify nothing
            return places
        return by_stem
    return places


def _check_pairs(originals: pl.DataFrame, source: Source, places: pl.Series) -> None:
    if len(missing := originals["sample_id"].filter(places.is_null())):
        lacks = f"{source.name} lacks {len(missing):,} of the {len(places):,} clean samples: {some(missing)}."
        if len(missing) > max(1, _MOST_MISSING * len(places)):
            raise DataError(f"{lacks} Complete it, or give the clean data the same samples.")
        logging.getLogger("rsweep").warning("%s They count as failures.", lacks)
    theirs = source.samples["label"].gather(places)
    both = originals.select(
        "sample_id", ours=_comparable(originals["label"]), theirs=_comparable(theirs)
    ).drop_nulls()
    if both["theirs"].is_in(both["ours"].unique().implode()).any():
        wrong = both.filter(pl.col("ours") != pl.col("theirs"))
    else:  # names on one side and numbers on the other: they must at least go together
        wrong = both.filter(pl.col("theirs") != pl.col("theirs").mode().min().over("ours"))
    if wrong.height:
        listed = some(f"{name} ({ours} when clean, {other} here)" for name, ours, other in wrong.iter_rows())
        raise DataError(
            f"{source.name}: these samples have another label than the clean sample with the same id: "
            f"{listed}. "
            "Correct the labels. If they are other samples, give them ids of their own."
        )


def _comparable(labels: pl.Series) -> pl.Series:
    def spelled(value: Any) -> str:
        try:
            return f"{float(value):.15g}" if float(value).is_integer() else f"{float(value):.6g}"
        except (TypeError, ValueError):
            return plain(str(value))

    distinct = labels.drop_nulls().unique()
    if distinct.is_empty():
        return labels.cast(pl.String)
    return labels.replace_strict(
        distinct, [spelled(value) for value in distinct], default=None, return_dtype=pl.String
    )


def _paired(source: Source, places: pl.Series, clean: Dataset) -> Dataset:
    ours = [
        name
        for name in clean.index.columns
        if not name.startswith("_") or name in ("_row", "_label", "_label_text")
    ]
    theirs = [
        name for name in source.samples.columns if name.startswith("_") and name not in (*ours, "_label_text")
    ]
    rows = clean.index.select(ours).hstack(
        pl.DataFrame([source.samples[name].gather(places) for name in theirs])
    )
    present = places.is_not_null()
    if not present.any():
        raise DataError(
            f"{source.name} has none of the samples within data.limit: {some(rows['sample_id'])}."
        )
    examined, found = source.reader.examine(rows.filter(present))
    reader = _like(examined, clean.reader)
    if present.all():
        return replace(clean, index=found, reader=reader)
    index = rows.select(ours).join(
        found.select("sample_id", pl.exclude(ours)), on="sample_id", how="left", maintain_order="left"
    )
    index = index.with_columns(pl.col("_digest").fill_null("missing"), _absent=~present)
    return replace(clean, index=index, reader=PartialReader(reader))


def _like(reader: Reader, clean: Reader) -> Reader:
    """A corrupted copy of grey images is often saved in colour, but the model takes what it always did."""
    if isinstance(clean, ImageReader | ArrayReader) and clean.channels in (1, 3):
        if isinstance(reader, ImageReader):
            return replace(reader, channels=clean.channels)
        if isinstance(reader, ArrayReader) and reader.channels in (1, 3):
            return replace(reader, channels=clean.channels)
    return reader
