"""Equations that are not the cubli's, against hand calculations and SciPy."""

import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from sympy.physics import mechanics

import cubli_sym as cs
from cubli_sym import ansatz, t

TIMES = np.linspace(0, 1, 9)


def inverted(equations, inputs, motion, *, initial=None, **options):
    system = cs.System(equations, inputs=inputs, **options)
    return system.invert(cs.Trajectory(motion, duration=1), initial=initial)


def same(formula, expected):
    return sp.simplify(formula - expected) == 0


def test_explicit_time_and_a_free_duration():
    motion = cs.Trajectory({"q": ansatz.hermite(0, 1)}, duration="tau")
    tau = sp.Symbol("tau")
    formula = cs.System("q'' = u + t", inputs="u").invert(motion).expr("u")
    assert same(formula, 6 * (1 - 2 * t / tau) / tau**2 - t)


def test_a_constant_input_has_a_value_at_every_time():
    assert inverted("q'' = u", "u", {"q": "t^2"}).sample(3)["u"].tolist() == [2, 2, 2]


def test_a_flexible_joint_takes_four_derivatives():
    equations = ["J*q'' + k*(q - theta) = 0", "B*theta'' + k*(theta - q) = u"]
    J, B, k = sp.symbols("J B k")
    formula = inverted(equations, "u", {"q": "t^5"}).expr("u")
    assert same(formula, 120 * B * J / k * t + 20 * (J + B) * t**3)


def test_an_input_may_be_multiplied_by_the_state():
    formula = inverted("x' = x + (2 + cos(x))*u", "u", {"x": "t"}).expr("u")
    assert same(formula, (1 - t) / (2 + sp.cos(t)))


def test_coupled_inputs_are_solved_together():
    equations = ["x' = u*cos(t) - v*sin(t)", "y' = u*sin(t) + v*cos(t)"]
    table = inverted(equations, ["u", "v"], {"x": "t", "y": "t^2"}).sample(TIMES)
    assert table["u"] == approx(np.cos(TIMES) + 2 * TIMES * np.sin(TIMES))
    assert table["v"] == approx(2 * TIMES * np.cos(TIMES) - np.sin(TIMES))


def test_a_unicycle_finds_its_heading_by_a_root():
    equations = ["x' = v*cos(h)", "y' = v*sin(h)", "h' = w"]
    motion = {"x": "sin(7*t)", "y": "1 - cos(7*t)"}
    solution = inverted(equations, ["v", "w"], motion, initial={"h": 0, "v": 5})
    table = solution.sample([1.0, 0.2])
    assert table.array[:, 2:] == approx(np.array([[7, 7, 7], [7, 7, 1.4]]))
    assert solution.check().ok


def test_a_decoupling_matrix_that_is_singular_is_differentiated_further():
    equations = ["x' = u + v", "y' = u + v + z", "z' = v"]
    solution = inverted(equations, ["u", "v"], {"x": "t", "y": "t^3"})
    assert same(solution.expr("v"), 6 * t)
    assert same(solution.expr("u"), 1 - 6 * t)


def test_a_crane_swings_its_load_as_internal_dynamics():
    equations = ["x'' = u", "l*a'' + x''*cos(a) + g*sin(a) = 0"]
    solution = inverted(
        equations, "u", {"x": "t^3"}, values={"l": 0.5, "g": 9.81}, initial={"a": 0.1}
    )
    run = solve_ivp(
        lambda s, y: (y[1], -(6 * s * np.cos(y[0]) + 9.81 * np.sin(y[0])) / 0.5),
        (0, 1), (0.1, 0), t_eval=TIMES, rtol=1e-11, atol=1e-12,
    )  # fmt: skip
    assert solution.sample(TIMES)["a"] == approx(run.y[0], abs=1e-8)
    with pytest.raises(cs.NoClosedFormError, match="steps"):
        solution.expr("a")


def test_a_crane_is_flat_in_the_position_of_its_load():
    equations = ["x'' = u", "a'' + x''*cos(a) + 9.81*sin(a) = 0", "y = x + sin(a)"]
    system = cs.System(equations, inputs="u")
    assert system.signals == ("x", "a", "y", "u")
    assert system.simulate(cs.Trajectory({"u": "sin(t)"}, duration=1)).check().ok


def test_first_order_internal_dynamics_have_a_closed_form():
    solution = inverted("y' = u' + 2*u", "u", {"y": "t"}, initial={"u": 3})
    assert same(solution.expr("u"), sp.S.Half + 5 * sp.exp(-2 * t) / 2)
    assert solution.sample(TIMES)["u"] == approx(0.5 + 2.5 * np.exp(-2 * TIMES), abs=1e-9)


@pytest.mark.parametrize(
    ("law", "function"),
    [
        ("u^3", lambda u: u**3),
        ("u + u^3", lambda u: u + u**3),
        ("u*abs(u)", lambda u: u * abs(u)),
        ("2*tanh(u/3)", lambda u: 2 * np.tanh(u / 3)),
        ("exp(2*u) - 2", lambda u: np.exp(2 * u) - 2),
    ],
)
def test_an_input_may_enter_nonlinearly(law, function):
    computed = inverted(f"x' = {law}", "u", {"x": "t^2 - 0.7*t"}).sample(TIMES)["u"]
    expected = [brentq(lambda u, s=s: function(u) - 2 * s + 0.7, -9, 9, xtol=1e-15) for s in TIMES]
    assert computed == approx(expected)


def test_friction_compiles_and_differentiates():
    values = {"c": 0.3, "d": 0.1}
    solution = inverted(
        "q'' + c*sign(q') + d*q'*abs(q') = u", "u", {"q": "(t - 0.3)^2"}, values=values
    )
    speed = 2 * (TIMES - 0.3)
    assert solution.sample(TIMES)["u"] == approx(
        2 + 0.3 * np.sign(speed) + 0.1 * speed * abs(speed)
    )
    assert solution.sensitivity("c").sample(TIMES)["u"] == approx(np.sign(speed))


def test_lagranges_equations_come_in_and_the_users_symbols_go_out():
    q, torque = mechanics.dynamicsymbols("q T")
    mass, length, g = sp.symbols("m l g", positive=True)
    lagrangian = mass * length**2 * q.diff() ** 2 / 2 + mass * g * length * sp.cos(q)
    residuals = mechanics.LagrangesMethod(lagrangian, [q]).form_lagranges_equations()
    system = cs.System(residuals - sp.Matrix([torque]), inputs=[torque])
    solution = system.invert(cs.Trajectory({q: t**2}, duration=1))
    assert same(solution.expr(torque), 2 * mass * length**2 + mass * g * length * sp.sin(t**2))
    assert solution.expr(q.diff()) == 2 * t


def test_sympys_own_names_are_ordinary():
    formula = inverted("I*x' + E*x = beta*lambda*`my input`", "my input", {"x": "t"}).expr(
        "my input"
    )
    assert {x.name for x in formula.free_symbols} == {"I", "E", "beta", "lambda", "t"}


def test_an_algebraic_constraint_is_simulated():
    equations = ["x'' = -p*x", "y'' = -p*y - 9.81 + u", "x^2 + y^2 = 1"]
    system = cs.System(equations, inputs="u", signals="p")
    start = {"x": np.sin(0.3), "y": -1}
    table = system.simulate(cs.Trajectory({"u": 0}, duration=1), initial=start).sample(TIMES)
    run = solve_ivp(
        lambda _, y: (y[1], -9.81 * np.sin(y[0])),
        (0, 1),
        (0.3, 0),
        t_eval=TIMES,
        rtol=1e-11,
        atol=1e-12,
    )
    assert table["x"] == approx(np.sin(run.y[0]), abs=1e-8)


def test_a_system_compiles_to_its_right_hand_side():
    kernel = cs.System("q'' = u - k*sin(q)", inputs="u", values={"k": 2}).compile()
    assert (kernel.inputs, kernel.outputs) == (("u", "q", "q'"), ("q'", "q''"))
    assert kernel(0.0, [1.0, 0.5, 3.0]) == approx([3, 1 - 2 * np.sin(0.5)])


def test_the_inverse_of_a_system_is_a_system():
    inverse = cs.System("q'' = u - k*sin(q)", inputs="u", values={"k": 2}).inverse_model("q")
    kernel = inverse.compile(wrt="k")
    assert (kernel.inputs, kernel.outputs) == (("q", "q'", "q''"), ("u", "d(u)/d(k)"))
    assert kernel(0.0, [0.5, 0.0, 3.0]) == approx([3 + 2 * np.sin(0.5), np.sin(0.5)])
    driven = inverse.simulate(cs.Trajectory({"q": "t^2"}, duration=1))
    assert driven.sample(TIMES)["u"] == approx(2 + 2 * np.sin(TIMES**2))


def test_simulation_steps_onto_a_narrow_pulse():
    pulse = cs.Trajectory({"u": "Piecewise((1000, 3 < t < 3.001), (0, True))"}, duration=10)
    table = cs.System("x'' = u", inputs="u").simulate(pulse).sample([10.0])
    assert table["x"] == approx([6.9995], abs=1e-9)


@pytest.mark.parametrize(
    ("equations", "inputs", "motion", "error", "message"),
    [
        ("q'' = u", "v", {"q": "t"}, cs.InputError, "unknown input 'v'"),
        ("phi'' = u", "u", {"ph": "t"}, cs.InputError, "Did you mean 'phi'"),
        (["x' = u", "x' = 2*u"], "u", {"x": "t"}, cs.ModelError, "2 equations for 1 signals"),
        ("x' = y' + u", "u", {"x": "t"}, cs.ModelError, "missing equations"),
        ("x' = u + v", ["u", "v"], {"x": "t"}, cs.InversionError, "not square"),
        (
            ["x' = u + v", "y' = 2*u + 2*v"],
            ["u", "v"],
            {"x": "t", "y": "t"},
            cs.InversionError,
            "singular",
        ),
        (["x' = -x", "y' = u"], "u", {"x": "t"}, cs.InversionError, "singular"),
        ("x' = sign(u)", "u", {"x": "t"}, cs.InversionError, "Feedback"),
        ("x' = cos(x)*u", "u", {"x": "2*t"}, cs.InversionError, "t = 0.785398"),
        ("x'' = u", "u", {"x": "abs(t - 0.4)"}, cs.InversionError, "kink.*t = 0.4"),
        ("x' = u", "u", {"x": "Heaviside(t - 0.4)"}, cs.InversionError, "jumps at t = 0.4"),
        ("x' = u", "u", {"x": "Mod(t, 0.3)"}, cs.InversionError, "jumps at t = 0.3"),
        ("x'' = u", "u", {"x": "Min(sin(5*t), 0.5)"}, cs.InversionError, "t = 0.10472"),
        (
            "x' = u",
            "u",
            {"x": "atan2(sin(4*t), cos(4*t))"},
            cs.InversionError,
            "jumps at t = 0.785398",
        ),
        ("x' = u", "u", {"x": "atan(1/(t - 0.3))"}, cs.InversionError, "jumps at t = 0.3"),
        ("x'' = u", "u", {"x": "asin(sin(2*t))"}, cs.InversionError, "t = 0.78539"),
        ("x'' = u", "u", {"x": "sqrt(1 - cos(t - 0.3))"}, cs.InversionError, "t = 0.3"),
        ("x'' = u", "u", {"x": "t^1.5"}, cs.InversionError, "infinite at t = 0"),
        ("y' = u' - u", "u", {"y": "t"}, cs.InversionError, "unstable"),
        ("x' = u(t - 1)", "u", {"x": "t"}, cs.InputError, "delayed"),
        ("x' = u", "u", {"x": "u*t"}, cs.ModelError, "signal of the system"),
    ],
)
def test_what_cannot_be_inverted_is_refused_with_its_cause(
    equations, inputs, motion, error, message
):
    with pytest.raises(error, match=message):
        inverted(equations, inputs, motion)


def test_a_kink_is_refused_before_the_duration_has_a_value():
    motion = cs.Trajectory({"x": cs.Ansatz("abs(xi - 1/2)")}, duration="T")
    with pytest.raises(cs.InversionError, match="kink"):
        cs.System("x'' = u", inputs="u").invert(motion)


def test_an_input_that_saturates_gives_no_number():
    with pytest.raises(cs.CubliError):
        inverted("x' = tanh(u)", "u", {"x": "t^2"}).sample(5)


def test_two_symbols_of_one_name_are_refused():
    q = sp.Function("q")(t)
    with pytest.raises(cs.ModelError, match="two different symbols"):
        cs.System(q.diff(t) - sp.Symbol("k") * sp.Symbol("k", positive=True), inputs=[])


def test_an_initial_value_that_the_motion_fixes_is_refused():
    with pytest.raises(cs.InputError, match="follows from the trajectory"):
        inverted("x'' = u", "u", {"x": "t"}, initial={"x": 1})


def test_dry_friction_on_a_joint_at_rest_can_be_checked():
    equations = [
        "2*a'' + cos(b)*b'' + 0.2*sign(a') + sin(a) = u",
        "cos(b)*a'' + b'' + 0.1*sign(b') + sin(b) = w",
    ]
    assert inverted(equations, ["u", "w"], {"a": ansatz.hermite(0, 1, degree=5), "b": 0.3}).check()


def test_one_text_may_hold_several_equations():
    assert inverted("x' = v\nv' = w; w' = u", "u", {"x": "t^3"}).expr("u") == 6


@pytest.mark.parametrize(
    "formula", ["sin(9*t - 4)/(9*t - 4)", "atan2(t - 0.5, 2)", "tanh(1e4*(t - 0.51))/(1 + t)"]
)
def test_a_smooth_motion_with_a_divisor_is_not_refused(formula):
    solution = inverted("x'' = u", "u", {"x": formula})
    expected = solution.expr("x").diff(t, 2).subs(t, 0.2)
    assert solution.sample([0.2])["u"] == approx([float(expected)])


@pytest.mark.parametrize(
    "dynamics", ["u'' + 2*u' + 5*u", "u'' + 2*u' + u", "u'' + (a + 3)*u' + 3*a*u", "u'' + 4*u"]
)
def test_coupled_linear_dynamics_have_a_closed_form(dynamics):
    values = {"a": 2} if "a" in dynamics else {}
    solution = inverted(f"y' = {dynamics}", "u", {"y": "t^2"}, values=values, initial={"u": 1})
    formula = solution.expr("u").subs(values)
    assert [float(formula.subs(t, x)) for x in TIMES] == approx(
        solution.sample(TIMES)["u"], abs=1e-9
    )


def test_the_closed_form_of_a_fast_state_does_not_overflow():
    formula = inverted("y' = u' + 1000*u", "u", {"y": "t^2"}).expr("u")
    assert sp.lambdify(t, formula)(1.0) == approx(2e-3 - 2e-6)


def test_a_switch_at_the_start_has_its_later_value():
    assert inverted("x'' = u", "u", {"x": "Heaviside(t)*t^2 + abs(t)"}).sample(2)["u"].tolist() == [
        2,
        2,
    ]


def test_an_unstable_inverse_model_is_refused_once_it_has_values():
    inverse = cs.System("y' = u' + a*u", inputs="u").inverse_model("y")
    assert inverse.with_values({"a": 1}).compile().inputs == ("y", "y'", "u")
    with pytest.raises(cs.InversionError, match="unstable"):
        inverse.with_values({"a": -1})
