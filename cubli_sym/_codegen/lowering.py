"""From the steps of a program to the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

import sympy as sp

from cubli_sym._algebra.symbols import TIME, label_of, symbols_in
from cubli_sym._codegen.formulas import Formulas, repeated_divisors
from cubli_sym._codegen.graph import Graph, Node
from cubli_sym._codegen.linear import Rows, noise, solve_definite, solve_square, solve_wide
from cubli_sym._codegen.newton import solve_root
from cubli_sym._errors import MissingValueError, ModelError
from cubli_sym._program.differentiate import completed, root_jacobian
from cubli_sym._program.program import Program
from cubli_sym._program.steps import At, Failure, Let, Linear, Quad, Root, State, Step

Check = tuple[Node, Failure]


class Scope:
    """The nodes of a program's symbols, lowered when first needed.

    Inside a loop some symbols take other values: a root's trial point, an integral's time. An
    inner scope binds those, lowers again what it `owns`, and asks its parent for the rest.
    """

    def __init__(
        self,
        graph: Graph,
        program: Program,
        bound: Mapping[sp.Symbol, Node],
        *,
        parent: Scope | None = None,
        owns: Callable[[sp.Symbol], bool] = lambda _: True,
    ) -> None:
        self.graph, self.program = graph, program
        self.checks: list[Check] = []
        self._values, self._parent, self._owns = dict(bound), parent, owns
        self._divisors: set[sp.Expr] = set()
        self._formulas = Formulas(graph, self._resolve, self._divisors)

    def lower(self, expressions: Sequence[sp.Expr]) -> list[Node]:
        def opens(step: Step) -> bool:
            return self._is_due(step) and not isinstance(step, Quad | At | State)

        needed = [
            x for x in self.program.upstream(expressions, through=opens) if x not in self._values
        ]
        steps = {
            step.defines[0]: step
            for x in needed
            if (step := self.program.definitions.get(x)) is not None and self._owns(x)
        }
        if self._parent is not None:
            self._parent.lower([x for x in needed if not self._owns(x)])
        formulas = [x for step in steps.values() for x in step.expressions]
        self._divisors |= repeated_divisors([*formulas, *expressions])
        for key in sorted(steps, key=self._positions.__getitem__):
            if self._is_due(steps[key]):
                for target, node in zip(steps[key].defines, self._step(steps[key]), strict=True):
                    self._values.setdefault(target, node)
        return self._each(expressions)

    @functools.cached_property
    def _positions(self) -> dict[sp.Symbol, int]:
        return {step.defines[0]: i for i, step in enumerate(self.program.steps)}

    def _is_due(self, step: Step) -> bool:
        return any(x not in self._values and self._owns(x) for x in step.defines)

    def _each(self, expressions: Iterable[sp.Expr]) -> list[Node]:
        return [self._formulas(expression) for expression in expressions]

    def _resolve(self, part: sp.Expr) -> Node:
        if part in self._values:
            return self._values[part]
        if self._parent is not None and not self._owns(part):
            return self._parent._resolve(part)
        raise MissingValueError(f"{label_of(part)} has no value. Give it one.")

    def _step(self, step: Step) -> Sequence[Node]:
        match step:
            case Let():
                return [self._formulas(step.expression)]
            case Linear():
                return self._checked(*self._linear(step), step.failure)
            case Root():
                return self._checked(*self._root(step), step.failure)
        raise ModelError(
            f"{label_of(step.defines[0])} is a state, which a kernel cannot integrate. "
            "Make it an input, or sample the trajectory."
        )

    def _checked(self, values: Sequence[Node], failed: Node, failure: Failure) -> Sequence[Node]:
        if failed is not self.graph.truth(False):
            self.checks.append((failed, failure))
        return values

    def _linear(self, step: Linear) -> tuple[list[Node], Node]:
        matrix, right = [self._each(row) for row in step.matrix], self._each(step.right)
        if not matrix:
            return [self.graph.node(0)] * len(step.targets), self.graph.truth(False)
        if len(matrix) < len(step.targets):
            weights = self._each(step.weights or [sp.S.One] * len(step.targets))
            return solve_wide(matrix, right, weights)
        if step.definite:
            return solve_definite(matrix, right)
        return solve_square(matrix, right, sizes=[[noise(x) for x in row] for row in matrix])

    def _root(self, root: Root) -> tuple[list[Node], Node]:
        steps, jacobian = root_jacobian(self.program, root)
        entries = [entry for row in jacobian for entry in row]
        program = completed(self.program.extended(steps), entries)
        inside = {x for step in (root, *self.program.body(root)) for x in step.defines}
        inside |= program.definitions.keys() - self.program.definitions.keys()
        n = len(root.targets)

        def linearised(point: Sequence[Node]) -> tuple[Sequence[Node], Rows]:
            bound = dict(zip(root.targets, point, strict=True))
            inner = Scope(self.graph, program, bound, parent=self, owns=inside.__contains__)
            values = inner.lower([*root.residuals, *entries])
            return values[:n], [values[n * i : n * i + n] for i in range(1, n + 1)]

        return solve_root(self._each(root.guess), linearised)
