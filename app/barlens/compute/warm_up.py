"""Compiles every kernel ahead of the first job or request."""

from barlens.compute.backend import Compute
from barlens.compute.clusters import CLUSTERS
from barlens.compute.distances import DISTANCES
from barlens.compute.itemsets import ITEMSETS
from barlens.compute.neighbours.device import NEIGHBOURS
from barlens.compute.program import Program

_PROGRAMS: tuple[Program, ...] = (DISTANCES, CLUSTERS, NEIGHBOURS, ITEMSETS)


def warm_up(compute: Compute) -> None:
    """Takes seconds once on a machine, and little after the driver has cached the results."""
    if compute.pool:
        for program in _PROGRAMS:
            compute.pool.compile(program)
