"""Samples by levels, for a person to judge whether the label is really preserved."""

from collections.abc import Sequence

from rsweep.outputs.grid import Tile, content, grid
from rsweep.store.examples import Examples


def sheet(title: str, columns: Sequence[tuple[str, Examples]]) -> bytes:
    """A PNG with a row for each sample: first clean, then under each heading of `columns`."""
    rows: dict[str, list[Tile | None]] = {}
    for column, (_, examples) in enumerate(columns, 1):
        for i, sample_id in enumerate(examples.sample_ids):
            clean = Tile(content(examples.clean, i), [examples.names[i]])
            # A sample that failed at one level leaves a gap there, so rows are matched by id.
            row = rows.setdefault(sample_id, [clean, *(None for _ in columns)])
            row[column] = Tile(content(examples.perturbed, i))
    return grid(title, ["clean", *(heading for heading, _ in columns)], list(rows.values()))
