"""Exact sensitivities of a nonlinear inverse, beside Murray-Smith's shortcut.

The shortcut drives the filter of a linearised model with the nonlinear inverse. The exact
variational equations, which the paper finds too laborious, cost one call.
"""

import numpy as np

import cubli_sym as cs


def derive(report):
    report.section("Inverse simulation: a nonlinear system")
    vehicle = cs.System(
        ["q' = a11*q + a12*sin(theta) + b1*delta", "theta' = q"],
        inputs=["delta"],
        values={"a11": -0.7, "a12": -0.3, "b1": 0.035},
    )
    report.note("The vehicle's restoring moment is taken as sin(theta), and linearised at level.")
    ratio = vehicle.linearize({"theta": 0}).sensitivity_filter("a12", ["theta"])[0]
    report.formula("linearised filter for a12", ratio)
    shortcut = cs.System.from_transfer_function(
        ratio.subs(vehicle.values), inputs=["delta"], outputs=["estimate"]
    )
    motion = cs.Trajectory({"theta": "A*(1 - cos(t/2))/2"}, duration=25)
    loop = vehicle.invert(motion, method=cs.Feedback(3e5, rate_gain=6000))
    times = np.linspace(1, 25, 241)
    for amplitude in (0.1, 0.5, 1.2):
        dive = loop.with_values({"A": amplitude})
        exact = dive.sensitivity("a12").sample(times)["delta"]
        others = {
            "the shortcut": shortcut.simulate(dive).sample(times)["estimate"],
            "-sin(theta)/b1": -np.sin(dive.sample(times)["theta"]) / 0.035,
        }
        for name, estimate in others.items():
            error = np.abs(estimate - exact).max() / np.abs(exact).max()
            report.number(f"relative error of {name}, pitch {amplitude} rad", error)
    report.note("The ideal inverse has the sensitivity -sin(theta)/b1, at any amplitude.")
