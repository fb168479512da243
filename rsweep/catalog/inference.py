"""Changes to how the model is run, with the input left alone."""

from rsweep.catalog.entry import Algorithm

ALGORITHMS: tuple[Algorithm, ...] = ()
