"""A stored run, read one condition at a time so that memory follows the samples and not the sweep."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa

from rsweep import storage
from rsweep.store import partition
from rsweep.store.examples import Examples
from rsweep.store.folder import Folder, cell_name
from rsweep.store.manifest import Condition, Manifest
from rsweep.store.outcomes import How, Status, schema


@dataclass(frozen=True)
class StoredRun:
    folder: Folder
    manifest: Manifest
    _samples: dict[str, pl.DataFrame] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> "StoredRun":
        folder = Folder(storage.resolve(location))
        return cls(folder, folder.manifest())

    def samples(self, condition: Condition) -> pl.DataFrame:
        """`sample_id`, `label`, `_digest` and the slice columns of a condition's samples."""
        if condition.samples not in self._samples:
            self._samples[condition.samples] = self.folder.samples(condition.samples)
        return self._samples[condition.samples]

    def cell_names(self, condition: Condition) -> list[str]:
        model = self.manifest.model(condition.model).key
        blocks = self.manifest.sample_sets[condition.samples].blocks
        return [cell_name(model, condition.key, block.key) for block in blocks]

    def read(self, condition: Condition, columns: Sequence[str] | None = None) -> pl.DataFrame | None:
        """A condition's outcomes; None if any of its cells is missing or damaged.

        Row i belongs to row i of `samples`. With repeats the draws follow each other, so that row i belongs
        to sample i modulo their number. A minimum-norm attack also has `min_distance`: 0 for a sample that
        is wrong when clean, infinity where no error was found, null where it failed.
        """
        if condition.shortcuts == "threshold":
            frame = self._thresholded(condition)
        elif condition.repeats > 1:
            frame = self._cells(condition, columns and [*columns, "repeat"])
            frame = None if frame is None else frame.sort("repeat", maintain_order=True)
        else:
            return self._cells(condition, columns)
        if frame is None or columns is None:
            return frame
        return frame.select(name for name in frame.columns if name in columns)

    def examples(self, condition: Condition) -> Examples | None:
        return self.folder.examples(condition.examples) if condition.examples else None

    def _cells(self, condition: Condition, columns: Sequence[str] | None) -> pl.DataFrame | None:
        names, tables = self.cell_names(condition), []
        for start in range(0, len(names), 256):
            for content in self.folder.get_cells(names[start : start + 256]):
                if content is None:
                    return None
                tables.append(partition.decode(content, columns))
        return pl.DataFrame(pa.concat_tables(tables).combine_chunks())

    def _thresholded(self, condition: Condition) -> pl.DataFrame | None:
        """The attack's outcome where its example is within this level, and the clean outcome elsewhere."""
        found = self._cells(condition, None)
        clean = self._cells(self.manifest.clean(condition.model), None)
        if found is None or clean is None:
            return None
        failed = found["status"] != Status.OK
        broken = ~found["correct"]
        within = broken
        if isinstance(condition.level, int | float):
            within = broken & (found["distance"] <= condition.level * (1 + 1e-6))
        keep = (failed | within).fill_null(True)
        clean = clean.with_columns(
            distance=pl.lit(0, schema(self.manifest.task)["distance"]),
            how=pl.lit(How.THRESHOLD.value),
            target=found["target"],
        )
        distance = pl.when(failed).then(None).when(broken).then(found["distance"]).otherwise(float("inf"))
        return found.select(
            *(pl.when(keep).then(found[name]).otherwise(clean[name]).alias(name) for name in found.columns),
            min_distance=distance,
        )
