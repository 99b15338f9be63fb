"""A program lowered and scheduled: all that a back end needs to write its two functions."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from cubli_sym._algebra.symbols import TIME
from cubli_sym._codegen.elementary import INLINE
from cubli_sym._codegen.graph import SAMPLE, Graph, Node
from cubli_sym._codegen.lowering import Scope
from cubli_sym._codegen.schedule import Schedule
from cubli_sym._errors import InputError
from cubli_sym._program.differentiate import completed
from cubli_sym._program.program import Program
from cubli_sym._program.steps import Failure

OUTSIDE = 1
_OUTSIDE = Failure("the trajectory is not defined", "Keep the times within it.", InputError)
# Times this many roundings beyond an end, as sums of steps give them, count as that end.
_END_ROUNDINGS = 4096


@dataclass(frozen=True)
class Stage:
    """One function: it computes `results`, and returns the code of the first check that fails."""

    schedule: Schedule
    results: Sequence[Node]
    checks: Sequence[tuple[Node, int]]


@dataclass(frozen=True)
class Plan:
    """`prepare` maps the parameters to the start of ``work``; `sample` reads them there."""

    prepare: Stage
    sample: Stage
    time: Node
    inputs: int
    tables: Sequence[NDArray[np.float64]]
    failures: dict[int, Failure]


def plan(
    program: Program,
    inputs: Sequence[sp.Symbol],
    parameters: Sequence[sp.Symbol],
    outputs: Sequence[sp.Expr],
    duration: sp.Expr | None = None,
) -> Plan:
    """Lower the outputs. With a `duration`, time is held within it, and is checked."""
    graph = Graph(INLINE, sys.float_info.epsilon)
    bound = {x: graph.leaf("parameter", i, 0) for i, x in enumerate(parameters)}
    bound |= {x: graph.leaf("input", i, SAMPLE) for i, x in enumerate(inputs)}
    scope = Scope(graph, completed(program, outputs), bound)
    time, outside = graph.leaf("time", None, SAMPLE), []
    if duration is not None:
        (end,) = scope.lower([duration])
        held = (time > 0).pick(time, 0).at_most(end)
        outside = [(~(abs(time - held) <= _END_ROUNDINGS * graph.epsilon * end), OUTSIDE)]
        time = held
    scope._values.setdefault(TIME, time)
    results = scope.lower(outputs)

    codes = {_OUTSIDE: OUTSIDE}
    checks = [(x, codes.setdefault(failure, len(codes) + 1)) for x, failure in scope.checks]
    sample = _stage(results, [x for x in checks if x[0].scope] + outside, sample=True)
    prepare = _stage(
        list(sample.schedule.held), [x for x in checks if not x[0].scope], sample=False
    )
    failures = {code: failure for failure, code in codes.items()}
    return Plan(
        prepare, sample, graph.leaf("time", None, SAMPLE), len(inputs), graph.tables, failures
    )


def _stage(results: Sequence[Node], checks: list[tuple[Node, int]], *, sample: bool) -> Stage:
    schedule = Schedule([*results, *(failed for failed, _ in checks)], sample=sample)
    return Stage(schedule, results, checks)
