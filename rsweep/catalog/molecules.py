"""Other ways to write, or to prepare, a molecule."""

from rsweep.catalog.entry import Algorithm

ALGORITHMS: tuple[Algorithm, ...] = ()
