"""The `screening.*` algorithms, which choose among the clean outcomes.

Each gets the samples, with `_failed` and a seeded `_draw` in [0, 1), and returns the rows that it keeps.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from rsweep.analysis import slices
from rsweep.catalog import Level
from rsweep.errors import SpecError, suggest
from rsweep.store import keys
from rsweep.store.manifest import Condition


def subset(samples: pl.DataFrame, level: float) -> np.ndarray:
    """A smaller share lies inside a larger one."""
    return (samples["_draw"].rank("ordinal") <= round(level * len(samples))).to_numpy()


def decoy_ratio(samples: pl.DataFrame, level: float) -> np.ndarray:
    """All actives and that many decoys for each; if the decoys are too few, all of them and fewer actives."""
    active = pl.col("label") > 0
    actives = int((samples["label"] > 0).sum())
    decoys = len(samples) - actives
    if level * actives <= decoys:
        decoys = round(level * actives)
    else:
        actives = round(decoys / level)
    place = pl.col("_draw").rank("ordinal").over(active)
    return samples.select(place <= pl.when(active).then(actives).otherwise(decoys)).to_series().to_numpy()


def decoy_source(samples: pl.DataFrame, level: Level, *, column: str = "source") -> np.ndarray:
    """All actives, and the decoys that have this value in `column`."""
    source, active = slices.column(samples, column), (samples["label"] > 0).to_numpy()
    text = f"{level:g}" if isinstance(level, float) else str(level)
    same = (
        source == level
        if source.dtype.is_numeric() and isinstance(level, float)
        else source.cast(str) == text
    )
    wanted = same.fill_null(False).to_numpy() & ~active
    if not wanted.any():
        known = source.filter(~active).drop_nulls().unique().sort().cast(str).head(1000)
        raise SpecError(f'no decoy has "{text}" in the column "{column}".{suggest(text, known)}')
    return np.asarray(active | wanted)


def failed_scores(samples: pl.DataFrame, level: str) -> np.ndarray:
    return ~samples["_failed"].to_numpy() if level == "dropped" else np.ones(len(samples), bool)


_ALGORITHMS: dict[str, Callable[..., np.ndarray]] = {
    f"screening.{function.__name__}": function
    for function in (subset, decoy_ratio, decoy_source, failed_scores)
}


def draws(sample_ids: pl.Series, seed: int) -> pl.Series:
    """A number for each sample that depends on nothing but its id and the seed."""
    return pl.Series([keys.seed(seed, "screening", name) / 2**63 for name in sample_ids], dtype=pl.Float64)


def choose(condition: Condition, samples: pl.DataFrame) -> np.ndarray:
    try:
        if samples["label"].has_nulls() or not samples["label"].dtype.is_integer():
            raise SpecError("it needs labels that tell actives (1) from decoys (0).")
        return _ALGORITHMS[condition.algorithm](samples, condition.level, **condition.settings)
    except SpecError as error:
        raise SpecError(f"robustness.{condition.assessor}: {condition.algorithm}: {error}") from None
