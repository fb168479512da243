"""The built-in slice columns: `length`, `gc_content` and `scaffold`."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from rsweep.data import cache, molecules
from rsweep.data.names import plain
from rsweep.data.readers import SeveralReader
from rsweep.data.types import Dataset, Framing, Reader

_SCAFFOLDS_UNASKED = 20_000
_LENGTH_BINS = 4


def with_built_in_slices(dataset: Dataset, everything: pl.DataFrame) -> Dataset:
    """The cheap ones. The bins come from all samples, so that a limit does not move them."""
    index = dataset.index
    for column, modality, _ in _inputs(dataset):
        if column in index.columns and modality in ("text", "dna", "protein", "molecule"):
            if "length" not in index.columns:
                index = index.with_columns(length=_length(index[column], everything[column]))
            if modality == "dna" and "gc_content" not in index.columns:
                index = index.with_columns(gc_content=_gc_content(index[column]))
    return add_slice_columns(replace(dataset, index=index), ())


def add_slice_columns(dataset: Dataset, wanted: Collection[str]) -> Dataset:
    """Provide the slice columns that the spec's words ask for: costly ones, and those spelled otherwise."""
    index = dataset.index
    for word in wanted:
        alike = [name for name in index.columns if plain(name) == plain(word) and not name.startswith("_")]
        if len(alike) == 1 and word not in index.columns and not word.startswith("_"):
            index = index.with_columns(index[alike[0]].alias(word))
    reader = next((reader for _, modality, reader in _inputs(dataset) if modality == "molecule"), None)
    cheap = index.height <= _SCAFFOLDS_UNASKED and molecules.has_rdkit()
    if reader is not None and "scaffold" not in index.columns and (cheap or "scaffold" in wanted):
        index = index.with_columns(scaffold=_scaffolds(index, reader))
    return replace(dataset, index=index)


def _inputs(dataset: Dataset) -> Iterator[tuple[str, str, Reader]]:
    if isinstance(dataset.modality, str):
        yield "_input", dataset.modality, dataset.reader
    elif isinstance(dataset.reader, SeveralReader):
        for name, modality in dataset.modality.items():
            yield f"_input:{name}", modality, dataset.reader.parts[name]


def _length(cells: pl.Series, everything: pl.Series) -> pl.Series:
    """Quartiles of the number of characters, moved to round numbers and padded so that they sort as text."""
    lengths = everything.str.len_chars().fill_null(0).to_numpy()
    low, high = int(lengths.min()), int(lengths.max())
    cuts = np.quantile(lengths, np.arange(1, _LENGTH_BINS) / _LENGTH_BINS)
    step = max(size for size in (1, 5, 10, 50, 100, 500, 1000) if size <= max(1, np.diff(cuts).min() / 2))
    starts = [
        low,
        *sorted({start for cut in cuts if low < (start := int(np.ceil(cut / step)) * step) <= high}),
    ]
    ends, digits = [start - 1 for start in starts[1:]] + [high], len(str(high))
    names = [
        f"{start:0{digits}}" + ("" if start == end else f"-{end:0{digits}}")
        for start, end in zip(starts, ends, strict=True)
    ]
    return pl.Series(names).gather(
        np.searchsorted(starts, cells.str.len_chars().fill_null(0), side="right") - 1
    )


def _gc_content(cells: pl.Series) -> pl.Series:
    """In steps of ten per cent, among the bases that are known."""
    strong, known = cells.str.count_matches("[GCSgcs]"), cells.str.count_matches("[ACGTUSWacgtusw]")
    names = pl.Series([f"{low:02}-{low + 9:02}%" for low in range(0, 90, 10)] + ["90-100%"])
    return names.gather((strong.cast(pl.Int64) * 10 // known.cast(pl.Int64).replace(0, None)).clip(0, 9))


def _scaffolds(index: pl.DataFrame, reader: Reader) -> pl.Series:
    def compute(new: pl.DataFrame) -> list[str | None]:
        rows = new.select(_digest="item").join(index.unique("_digest"), on="_digest", maintain_order="left")
        found: list[str | None] = []
        for block in rows.iter_slices(1000):
            loaded = reader.read(block, Framing())
            scaffolds = map(molecules.scaffold, loaded.inputs)
            found += [
                (place not in loaded.unreadable and next(scaffolds)) or "invalid"
                for place in range(block.height)
            ]
        return found

    version = molecules.version("The scaffold slice")
    return cache.digests("scaffolds", index.select(item="_digest", stamp=pl.lit(version)), compute)
