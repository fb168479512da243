"""Perturbations of table rows, and of models with several inputs."""

from functools import partial

from rsweep.catalog.entry import Algorithm, Kind, Levels, transform

_row = partial(transform, modality="tabular", per_sample=False, needs_profile=True)

ALGORITHMS: tuple[Algorithm, ...] = (
    _row(
        "tabular.noise",
        Levels("Gaussian noise, in standard deviations of each column", (0.05, 0.1, 0.25, 0.5), low=0),
        "noise in numeric columns",
        "it keeps the label only if it stands for measurement error",
        ("noise", "measurement"),
    ),
    _row(
        "tabular.missing",
        Levels.share("share of cells left empty", 0.05, 0.1, 0.2, 0.4),
        "missing values",
        "that a value is missing can itself carry meaning, and the rest may not determine the label",
        ("missing data",),
    ),
    _row(
        "tabular.rounding",
        Levels("the rounding step, in standard deviations of each column", (0.1, 0.25, 0.5, 1.0), low=0),
        "coarsely recorded numbers",
        "rounding can move a value across a threshold that defines the label",
        ("measurement",),
        random=False,
    ),
    _row(
        "tabular.drop_column",
        Levels("the name of the column that is left empty", (), None, free=True),
        "a dropped column",
        "the other columns may not determine the label",
        ("missing data",),
        random=False,
    ),
    _row(
        "tabular.swap_categories",
        Levels.share("share of categorical cells given another category", 0.05, 0.1, 0.2, 0.4),
        "swapped categories",
        "it keeps the label only if it stands for an error of data entry",
        ("data entry",),
    ),
    Algorithm(
        "inputs.missing",
        Kind.TRANSFORM,
        (),
        "rsweep.perturb.inputs:missing",
        Levels("the name of the input that is left blank", (), None, free=True),
        "a missing input",
        "the other inputs may not determine the label",
        preserves_label=False,
        concerns=("missing input",),
    ),
)
