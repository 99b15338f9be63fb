"""Murray-Smith's two-input example, on a stand-in plant, and its individual channels."""

import numpy as np
import sympy as sp

import cubli_sym as cs
from cubli_sym import linear

OUTPUTS = ["y1", "y2"]
STAND_IN = [["c/(s + v)", "1/(s + 3)"], ["1/(s + 4)", "2/(s + 2)"]]
ROSENBROCK = [["1/(s + 1)", "2/(s + 3)"], ["1/(s + 1)", "1/(s + 1)"]]


def plant_of(matrix, values=None):
    return cs.System.from_transfer_function(
        matrix, inputs=["w1", "w2"], outputs=OUTPUTS, values=values
    )


def derive(report):
    report.section("Inverse simulation: two inputs")
    report.note(
        "Our copy of the paper has lost its matrix. This one is a minimum-phase stand-in that "
        "keeps the paper's g11 = c/(s + v), its demands and its gains."
    )
    plant = plant_of(STAND_IN, {"c": 1, "v": 1})
    matrix = plant.transfer_matrix(OUTPUTS)
    report.formula("stand-in plant", matrix)
    rightmost = max(complex(zero).real for zero in linear.zeros(plant, OUTPUTS))
    report.number("rightmost zero of the stand-in", rightmost)
    (hidden,) = linear.zeros(plant_of(ROSENBROCK), OUTPUTS)
    report.number("zero of Rosenbrock's plant", float(hidden), remark="no entry has a zero")

    demand = cs.Trajectory({"y1": "sin(pi*t/2)", "y2": "sin(pi*t)"}, duration=10)
    loop = plant.invert(demand, method=cs.Feedback(1000))
    error = loop.check().max_error
    report.number("output error, gains 1000", error, published=3e-3, remark="another plant")
    report.figure("inverse_mimo", loop.plot(["w1", "w2"]))
    report.formula("ideal filter for v", plant.sensitivity_filter("v", OUTPUTS))

    channels = linear.channels(plant, OUTPUTS, gains=1000)
    for name in ("gamma", "h2", "C1"):
        report.formula(name, getattr(channels, name))
    closed = 1000 * (sp.eye(2) + 1000 * matrix).adjugate() / (sp.eye(2) + 1000 * matrix).det()
    gap = sp.cancel(closed[0, 0] - 1000 / (1 + channels.C1))
    report.formula("matrix form of w1/r1, less k1/(1 + C1)", gap)

    # With y2 wanted at zero, one scalar filter turns w1 into its sensitivity.
    single = cs.Trajectory({"y1": "sin(pi*t/2)", "y2": 0}, duration=10)
    loop, times = plant.invert(single, method=cs.Feedback(1000)), np.linspace(0, 10, 501)
    for name in ("c", "v"):
        ratio = channels.sensitivity_filter(name)[0]
        report.formula(f"filter of channel 1 for {name}", ratio)
        model = cs.System.from_transfer_function(
            ratio.subs(plant.values), inputs=["w1"], outputs=["dw1"]
        )
        filtered = model.simulate(loop).sample(times)["dw1"]
        gap = filtered - loop.sensitivity(name).sample(times)["w1"]
        report.number(f"channel filter against sensitivity, {name}", np.abs(gap).max())
