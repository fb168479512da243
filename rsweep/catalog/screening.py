"""Changes to the library that a ranking is judged on."""

from rsweep.catalog.entry import Algorithm, Kind, Levels


def _row(name: str, levels: Levels, summary: str, *, random: bool = False) -> Algorithm:
    return Algorithm(
        f"screening.{name}",
        Kind.SCREENING,
        (),
        f"rsweep.analysis.screening:{name}",
        levels,
        summary,
        "no sample is altered, only which ones are ranked",
        concerns=("library",),
        random=random,
    )


ALGORITHMS: tuple[Algorithm, ...] = (
    _row(
        "subset",
        Levels("the share of the library that is kept", (0.5, 0.25, 0.1), neutral=1.0, low=0, high=1),
        "a random subset of the library",
        random=True,
    ),
    _row(
        "decoy_ratio",
        Levels("decoys kept for each active", (1.0, 5.0, 10.0), neutral=None, low=0),
        "another ratio of decoys to actives",
        random=True,
    ),
    _row(
        "decoy_source",
        Levels("the value in constructor.column of the decoys that are kept", (), neutral=None, free=True),
        "decoys from one source",
    ),
    _row(
        "failed_scores",
        Levels(
            "what becomes of failed scores", ("last", "dropped"), neutral=None, choices=("last", "dropped")
        ),
        "another treatment of failed scores",
    ),
)
