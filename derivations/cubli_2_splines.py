"""The cubli paper: Hermite splines near the elliptic lift, and what lies beyond degree 5."""

import sympy as sp

import cubli_sym as cs
from cubli_sym import ansatz, cubli

tau = sp.Symbol("tau")
ENTRIES = {"uu": (0, 0), "uv": (0, 1), "uw": (0, 2), "vv": (1, 1), "vw": (1, 2), "ww": (2, 2)}
PUBLISHED = {"vv": 5.41e-5, "vw": 4.51e-5, "ww": 5.41e-5}


def hermite(degree):
    return ansatz.hermite("-pi/4", 0, degree=degree)


def derive(report):
    ideal = cubli.lift_up("elliptic")
    gram = cs.Trajectory({"phi": hermite(5)}, duration=tau).gram(ideal)
    best = quintic(report, gram, ideal)
    most_dramatic(report, gram[1:, 1:], best)
    beyond(report, ideal)


def quintic(report, gram, ideal):
    report.section("Cubli: the optimal quintic")
    for name, place in ENTRIES.items():
        report.formula(f"I_{name}", gram[place])
    for name, place in ENTRIES.items():
        number = float(gram[place].subs(tau, sp.S.Half))
        report.number(f"I_{name}", number, published=PUBLISHED.get(name))
    best = cubli.lift_up("quintic")
    report.formula("a20", best.expr("a20"))
    misprint = "Misprint: the paper's later numbers follow from ours."
    report.number("a20", best.value("a20"), published=3.7186, remark=misprint)
    report.number("a21", best.value("a21"), published=-3.7186, remark=misprint)
    report.number(
        "I_min", best.distance(ideal), published=0.000065, remark="The norm, not its square."
    )
    report.number("quintic omega", best.value("omega"), published=90.13789)
    report.figure("cubli-quintic", best.plot())
    return best


def most_dramatic(report, form, best):
    report.section("Cubli: the most dramatic change of the moment")
    pairs = sorted(form.eigenvects(), key=lambda pair: pair[0] / tau)
    for label, (value, _, (vector,)), published in zip(
        ("small", "large"), pairs, (9.02e-6, 9.92e-5), strict=True
    ):
        report.formula(f"{label} eigenvalue", value)
        report.formula(f"{label} eigenvector", vector.normalized())
        report.number(f"{label} eigenvalue", float(value.subs(tau, 0.5)), published=published)
    report.note("The paper prints the first of the two directions twice.")

    value, _, (vector,) = pairs[0]
    direction = vector.normalized() / sp.sqrt(value.subs(tau, best.value("tau")))
    for size, published in ((0.005, 2.60545), (0.01, None)):
        shifted = zip(("a20", "a21"), direction, strict=True)
        values = {name: best.value(name) + size * float(step) for name, step in shifted}
        lift = cubli.lift_up(hermite(5)).with_values(values)
        report.number(f"b20 at distance {size}", values["a20"], published=published)
        report.number(f"distance reached for {size}", lift.distance(best))
    report.figure("cubli-dramatic", lift.plot(["phi", "f"]))


def beyond(report, ideal):
    report.section("Cubli: higher degrees and warps, which the paper leaves open")
    report.number("distance at degree 3", cubli.lift_up("cubic").distance(ideal))
    for degree in (7, 9, 11):
        best = cubli.lift_up(hermite(degree)).closest(ideal)
        report.number(f"distance at degree {degree}", best.distance(ideal))

    warped = cubli.lift_up(ansatz.warp(hermite(3), "sin(k*(2*g - 1))")).with_values({"k": 0.5})
    samples = ideal.sample(201)
    fit = warped.fit(cs.Samples(samples.time, {"phi": samples["phi"]}), vary=["k"])
    report.formula("the cubic, warped by a sin", warped.expr("phi"))
    report.number("best k of the warp", abs(fit.values["k"]))
    report.number("distance of the warped cubic", fit.trajectory.distance(ideal))
