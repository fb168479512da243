"""Perturbations of DNA, proteins, alignments and structures."""

from rsweep.catalog.entry import Algorithm

ALGORITHMS: tuple[Algorithm, ...] = ()
