"""The Jacobian of a model's equations in its signals and their derivatives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy as sp

from cubli_sym._algebra.symbols import TIME, stem_of
from cubli_sym._models.model import Model
from cubli_sym._models.pointwise import at_point
from cubli_sym._program.differentiate import completed, jacobian
from cubli_sym._program.program import Program


@dataclass(frozen=True)
class Slopes:
    """The sides of a model's equations, left and right by turns, and their Jacobian."""

    program: Program
    sides: tuple[sp.Expr, ...]
    variables: tuple[sp.Symbol, ...]
    rows: tuple[tuple[sp.Expr, ...], ...]

    @classmethod
    def of(cls, model: Model) -> Slopes:
        program, equations = model.statement()
        sides = tuple(side for equation in equations for side in equation)
        free = (x for x in program.upstream(sides) if x not in program.definitions and x != TIME)
        stems = (stem_of(x) for x in free if x.name not in model.parameters)
        program = completed(Program(program.steps, (*program.inputs, *stems)), sides)
        variables = tuple(filter(program.is_input, program.upstream(sides)))
        program, rows = jacobian(program, sides, variables)
        return cls(program, sides, variables, rows)

    def at(
        self, expressions: Sequence[sp.Expr], point: Mapping[sp.Symbol, sp.Expr]
    ) -> list[sp.Expr]:
        return at_point(self.program, expressions, lambda x: point.get(x, x))

    def residuals(self, point: Mapping[sp.Symbol, sp.Expr]) -> list[sp.Expr]:
        sides = self.at(self.sides, point)
        return [left - right for left, right in zip(sides[::2], sides[1::2], strict=True)]

    def matrix(self, point: Mapping[sp.Symbol, sp.Expr]) -> sp.Matrix:
        entries = self.at([entry for row in self.rows for entry in row], point)
        return sp.Matrix(len(self.sides), len(self.variables), entries)
