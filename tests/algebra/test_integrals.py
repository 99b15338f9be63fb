import json
from pathlib import Path

import pytest
import sympy as sp

from cubli_sym._algebra.integrals import integrate

CASES = json.loads((Path(__file__).parents[1] / "cases" / "integrals.json").read_text())
WITHOUT_CLOSED_FORM = {"sin_hermite", "quartic_den", "quartic_sym", "octic_den", "pole_trig"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_hard_cases_are_right(case):
    names = {name: sp.Symbol(name, **{kind: True}) for name, kind in case["assumptions"].items()}
    integrand, *limits = (sp.sympify(case[key], names) for key in ("integrand", "var", "lo", "hi"))
    result = integrate(integrand, tuple(limits))
    value = result.subs({names[k]: sp.sympify(v) for k, v in case["params"].items()}).evalf(20)
    assert not result.has(sp.I)
    assert case["id"] in WITHOUT_CLOSED_FORM or not result.has(sp.Integral)
    if case["expected"] == "diverges":
        assert value in (sp.nan, sp.oo, -sp.oo)
    else:
        expected = sp.Float(case["expected"], 30)
        assert abs(value - expected) <= abs(expected) * 1e-18
