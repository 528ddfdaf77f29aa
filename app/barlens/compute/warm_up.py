"""Compiles every kernel ahead of the first job or request."""

from barlens.compute.backend import Compute
from barlens.compute.program import Program

_PROGRAMS: tuple[Program, ...] = ()


def warm_up(compute: Compute) -> None:
    """Takes seconds once on a machine, and little after the driver has cached the results."""
    if compute.pool:
        for program in _PROGRAMS:
            compute.pool.compile(program)
