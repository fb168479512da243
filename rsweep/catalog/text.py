"""Perturbations of text."""

from rsweep.catalog.entry import Algorithm

ALGORITHMS: tuple[Algorithm, ...] = ()
