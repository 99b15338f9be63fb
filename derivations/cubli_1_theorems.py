"""The cubli paper: its two theorems, and why the moment changes so much more than the angle."""

import sympy as sp

import cubli_sym as cs
from cubli_sym import ansatz, cubli, t
from cubli_sym.special import jacobi_am, jacobi_cn, jacobi_sn

alpha, tau = sp.symbols("alpha tau")


def derive(report):
    theorem_1(report)
    theorem_2(report)
    perturbation(report)


def theorem_1(report):
    report.section("Cubli: the elliptic lift (Theorem 1)")
    lift = cubli.lift_up("elliptic", omega="omega")
    for name in ("phi", "kappa0", "kappa2", "u", "v", "tau"):
        report.formula(f"Theorem 1, {name}", lift.expr(name))

    report.formula("Theorem 1, what is left of the ODE", remainder())

    half = cubli.lift_up("elliptic")
    for name in ("u", "v", "kappa0", "kappa2", "omega"):
        report.number(f"elliptic {name}", half.value(name))
    report.number("elliptic I", half.value("-omega/(alpha*beta*tau)"))
    parameter = 1 / sp.sin(sp.pi / 16) ** 2
    printed = 2 * sp.asin(jacobi_sn(half.expr("kappa2") * t - half.expr("kappa0"), parameter))
    target = {"phi": printed - sp.pi / 8}
    report.number("distance from the paper's arcsine form (4)", half.distance(target))
    report.note(f"Form (4) takes sn at the parameter {float(parameter):.4f}, which is above 1.")
    report.figure("cubli-elliptic", half.plot())


def remainder():
    """Put the solution into the ODE, with sn and cn written as the sine and cosine of am."""
    lift = cubli.lift_up("elliptic", duration=tau)
    phi, u, v = (lift.expr(name) for name in ("phi", "u", "v"))
    gap = phi.diff(t, 2) - alpha * sp.sin(phi) + u * sp.sin(phi) + v * sp.cos(phi)
    (amplitude,), (quarter_period,) = gap.atoms(jacobi_am), gap.atoms(sp.elliptic_k)
    angle, x = sp.symbols("angle x")
    by_angle = {
        amplitude: angle,
        jacobi_sn(*amplitude.args): sp.sin(angle),
        jacobi_cn(*amplitude.args): sp.cos(angle),
    }
    expanded = sp.expand(gap.xreplace(by_angle).subs("kappa2", lift.expr("kappa2")), trig=True)
    terms = sp.Poly(expanded, sp.sin(angle), sp.cos(angle), quarter_period, 1 / tau, alpha)
    # The coefficients are nested radicals. One is 0 exactly if its minimal polynomial is x.
    return sp.Add(*(c for c in terms.coeffs() if sp.minimal_polynomial(c, x) != x))


def theorem_2(report):
    report.section("Cubli: any shape at rest at both ends (Theorem 2)")
    # Six free coefficients stand for an arbitrary shape.
    lift = cubli.lift_up(ansatz.hermite("-pi/4", 0, degree=9), omega="omega")
    mean = sp.Symbol("I")
    formula = lift.expr("tau").replace(lambda part: isinstance(part, sp.Integral), lambda _: mean)
    report.formula("Theorem 2, tau", formula)
    report.note(
        "I is the mean of the sine of the angle. The duration is positive only where I < 0; the "
        "paper asks only that I is not 0."
    )
    cubic = cubli.lift_up("cubic")
    report.number("cubic I", cubic.value("-omega/(alpha*beta*tau)"), published=-0.368487)
    report.number("cubic omega", cubic.value("omega"))


def perturbation(report):
    report.section("Cubli: a small change of the angle")
    base = ansatz.hermite("-pi/4", 0)
    plant = cubli.system()
    lift = plant.invert(cs.Trajectory({"phi": base + ansatz.bump(2, 6, name="c")}, duration=tau))
    first_order = lift.sensitivity("c").expr("f").subs(sp.Symbol("phi.c"), 0)
    report.formula("first-order change of f", first_order)

    phi0 = lift.expr("phi").subs(sp.Symbol("phi.c"), 0)
    delta = lift.sensitivity("c").expr("phi")
    expected = alpha * sp.cos(phi0) * delta - delta.diff(t, 2)
    report.formula("its gap to alpha cos(phi0) delta - delta''", sp.expand(first_order - expected))
    change = lift.with_values({"tau": 0.5}).sensitivity("c")
    ratio = change.extrema("abs(f)").max / change.extrema("abs(phi)").max
    report.number("peak change of f over peak change of phi", ratio)
