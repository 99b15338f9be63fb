"""The Gram matrix of the rational ramps of order 1 to 3, with the steepness left symbolic."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator

import sympy as sp

import cubli_sym as cs
from benchmarks.harness import Row, best_time

xi = sp.Symbol("xi", real=True)
m = sp.Symbol("m", positive=True)


def gram_entries(integrate: Callable[..., sp.Expr], orders: range) -> list[sp.Expr]:
    forget_everything()
    ramps = [xi**2 * (xi - 1) ** 4 / (m * xi + 1) ** order for order in orders]
    pairs = itertools.combinations_with_replacement(ramps, 2)
    return [integrate(left * right, (xi, 0, 1)) for left, right in pairs]


def forget_everything() -> None:
    sp.core.cache.clear_cache()
    for name, module in list(sys.modules.items()):
        if name.startswith("cubli_sym._algebra"):
            for member in vars(module).values():
                getattr(member, "cache_clear", int)()


def run(scale: int) -> Iterator[Row]:
    orders = range(1, 3 + scale)
    expected: list[sp.Expr] = []
    ours = best_time(lambda: gram_entries(cs.integrate, orders))
    theirs = best_time(lambda: expected.extend(gram_entries(sp.integrate, orders)), warm_up=False)
    for found, wanted in zip(gram_entries(cs.integrate, orders), expected, strict=False):
        for steepness in (sp.Rational(1, 100), 200):
            ratio = (found / wanted).subs(m, steepness).evalf(30)
            assert abs(ratio - 1) < 1e-20, (found, steepness)
    job = f"Ramp Gram matrix, n = 1 to {orders[-1]}, symbolic m"
    yield Row(job, "sympy.integrate", ours, theirs, floor=50, aim=200)
