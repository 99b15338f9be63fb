from pathlib import Path

import numpy as np
import pytest

import cubli_sym as cs
from cubli_sym import multibody as mb

BOB = '<link name="{}"><inertial><origin xyz="0 0 -0.5"/><mass value="2"/></inertial></link>'
HINGE = """<joint name="{}" type="{}"><parent link="base"/><child link="{}"/>
  <axis xyz="0 1 0"/>{}</joint>"""


def pendulum(name="q", kind="revolute", extra=""):
    return BOB.format(f"bob_{name}") + "\n" + HINGE.format(name, kind, f"bob_{name}", extra)


@pytest.fixture
def read(tmp_path):
    def read(inside, *, head="", **options):
        path = tmp_path / "robot.urdf"
        path.write_text(f'{head}<robot name="r">\n<link name="base"/>\n{inside}\n</robot>')
        return mb.read_urdf(path, **options)

    return read


def test_damping_and_friction_resist(read):
    robot = read(pendulum(extra='<dynamics damping="0.3" friction="0.2"/>'))
    assert robot.joint_efforts([np.pi / 6], [2], [1]) == pytest.approx(6.205, abs=1e-12)
    assert robot.joint_efforts([np.pi / 6], [-2], [1]) == pytest.approx(4.605, abs=1e-12)


def test_a_continuous_joint_has_one_angle(read):
    assert read(pendulum(kind="continuous")).joint_efforts([np.pi / 6], 0, 0) == pytest.approx(
        4.905
    )


def test_a_mimic_joint_loads_its_leader(read):
    inside = pendulum("q1") + pendulum("q2", extra='<mimic joint="q1" multiplier="2"/>')
    robot = read(inside)
    assert robot.joints == ("q1",)
    assert robot.joint_efforts([np.pi / 6], [0], [1]) == pytest.approx(24.396418, abs=1e-6)
    assert robot.mass_matrix([0]) == 2.5
    found = robot.system().invert(cs.Trajectory({"q1": "pi/6 + t^2/2"}, duration=1))
    assert found.sample([0.0])["q1.effort"] == pytest.approx(24.396418, abs=1e-6)
    assert read(inside, mimic=False).joints == ("q1", "q2")


def test_mimics_chain_with_their_offsets_and_damping(read):
    second = '<mimic joint="a" multiplier="2" offset="0.1"/>'
    third = '<mimic joint="b" multiplier="-3" offset="0.2"/><dynamics damping="1"/>'
    robot = read(pendulum("c", extra=third) + pendulum("b", extra=second) + pendulum("a"))
    expected = 9.81 * (np.sin(1) + 2 * np.sin(2.1) - 6 * np.sin(-6.1)) + 36
    assert robot.joint_efforts([1], [1], [0]) == pytest.approx(expected)


def test_limits_leave_out_what_says_nothing():
    limits = mb.read_urdf(Path(__file__).with_name("arm.urdf")).limits
    assert (limits["elbow"], limits["elbow'"], limits["elbow.effort"]) == (
        (-2.5, 2.5),
        (-3, 3),
        (-30, 30),
    )
    assert [name for name in limits if "wrist" in name] == ["wrist'"]


def test_odd_names_and_leftovers_are_ordinary(read):
    leftovers = (
        '<xacro:include filename="$(find robot)/control.xacro"/>'
        '<transmission name="t"><joint name="my joint-1"/></transmission>'
        '<link name="tool"/><joint name="weld" type="fixed"><parent link="base"/>'
        '<child link="tool"/><axis xyz="0 0 0"/></joint>'
    )
    extra = '<dynamics damping="1"/><limit lower="-2" upper="2" velocity="1.5" effort="90"/>'
    robot = read(leftovers + pendulum("my joint-1", extra=extra), head="\n\n<?xml version='1.0'?>")
    shape = cs.ansatz.hermite(0, 1)
    found = robot.system().invert(
        cs.Trajectory({"my joint-1": shape}, duration="T", values={"T": 1})
    )
    assert found.sample([0.5])["my joint-1.effort"] == pytest.approx(9.81 * np.sin(0.5) + 1.5)
    assert found.fastest(robot.limits).value("T") == pytest.approx(1, rel=1e-6)


def test_floating_and_planar_joints_become_chains(read):
    floating = read(pendulum(kind="floating"))
    assert floating.joints == ("q_x", "q_y", "q_z", "q_yaw", "q_pitch", "q_roll")
    np.testing.assert_allclose(
        floating.joint_efforts(0, 0, [1, 0, 0, 0, 0, 0]), [2, 0, 19.62, 0, -1, 0]
    )
    planar = read(pendulum(kind="planar"))
    np.testing.assert_allclose(np.diag(planar.mass_matrix(0)), [2, 2, 0.5])


def test_parameters_keep_the_files_values(read):
    system = read(pendulum(), parameters=["bob_q.com_z", "q.damping"]).system()
    assert dict(system.values) == {"bob_q.com_z": -0.5, "q.damping": 0}
    with pytest.raises(cs.InputError, match=r"Did you mean 'bob_q\.mass'"):
        read(pendulum(), parameters=["bob_q.mas"])


@pytest.mark.parametrize(
    ("inside", "message"),
    [
        (pendulum().replace('"2"', '"${m}"'), r"line 3: '\$\{m\}' is unexpanded xacro"),
        (pendulum() + '<xacro:leg side="left"/>', "unexpanded xacro"),
        (pendulum().replace('"2"', '"-2"'), "negative mass"),
        (pendulum().replace('"2"', '"nan"'), "line 3: value of <mass>"),
        (pendulum().replace('"2"', '"2,5"'), "decimal point"),
        (pendulum().replace('value="2"', ""), "lacks its value"),
        (pendulum().replace("0 0 -0.5", "0 0"), "3 finite numbers"),
        (pendulum().replace("0 1 0", "0 0 0"), "axis of joint 'q' is zero"),
        (pendulum().replace('link="base"', 'link="bass"'), "line 4: the parent link 'bass'"),
        (pendulum().replace('link="base"', 'link="bob_q"'), "cycle"),
        (pendulum() + HINGE.format("p", "fixed", "bob_q", ""), "two parents"),
        (pendulum() + BOB.format("stray"), "base, stray have no parent"),
        (pendulum() + pendulum(), "a second link"),
        (pendulum(kind="screw"), "unknown type 'screw'"),
        (pendulum(extra='<mimic joint="q"/>'), "cycle"),
        (pendulum(extra='<mimic joint="p"/>'), "no moving joint 'p'"),
        (pendulum(extra="<limit>"), "line 5: malformed XML"),
        (pendulum(extra="<a>" * 300 + "</a>" * 300), "nested"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(read, inside, message):
    with pytest.raises(cs.CubliError, match=message):
        read(inside)


@pytest.mark.parametrize("entity", ['<!ENTITY m "2">', '<!ENTITY m SYSTEM "mass.txt">'])
def test_entities_are_refused(read, entity):
    with pytest.raises(cs.InputError, match="entity 'm'"):
        read(pendulum(), head=f"<!DOCTYPE robot [{entity}]>")


def test_other_files_are_refused(cases, tmp_path):
    with pytest.raises(cs.InputError, match="no URDF file"):
        mb.read_urdf(cases / "tutorial" / "pendulum_spring_tree.mbs")
    with pytest.raises(cs.InputError, match="cannot read"):
        mb.read_urdf(tmp_path / "absent.urdf")
