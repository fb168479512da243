"""Perturbations of table rows, and of models with several inputs."""

from rsweep.catalog.entry import Algorithm

ALGORITHMS: tuple[Algorithm, ...] = ()
