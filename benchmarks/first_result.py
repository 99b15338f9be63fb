"""From a URDF to its first joint efforts, in a fresh process. Prints the seconds, then those."""

from __future__ import annotations

import signal
import sys
import time

import numpy as np
import pinocchio
import sympy as sp
from sympy.physics import mechanics as me

from cubli_sym import multibody as mb

#: A side is stopped after this many seconds, which its time is then known to exceed.
PATIENCE = 100


def state(count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-2, 2, (3, count))


def ours(path: str) -> np.ndarray:
    robot = mb.read_urdf(path, mimic=False)
    return robot.joint_efforts(*state(len(robot.joints)), passive=False)


def kane(path: str) -> np.ndarray:
    """Pinocchio only reads the file here, and welds the fixed links."""
    model = pinocchio.buildModelFromUrdf(path)
    q, u = (me.dynamicsymbols(f"{name}:{model.nv}") for name in "qu")
    frames, points, bodies = [me.ReferenceFrame("N")], [me.Point("O")], []
    ground = frames[0]
    points[0].set_vel(ground, 0)
    for i in range(1, model.njoints):
        parent, place, solid = model.parents[i], model.jointPlacements[i], model.inertias[i]
        rotation = sp.Matrix(place.rotation.round(14)).applyfunc(
            lambda x: sp.nsimplify(x, rational=True)
        )
        mount = frames[parent].orientnew(f"M{i}", "DCM", rotation)
        mount.set_ang_vel(frames[parent], 0)
        motion = joint_motion(model, i)
        slide, turn = (vector(mount, x) for x in (motion[:3], motion[3:]))
        frame = mount if turn == 0 else mount.orientnew(f"B{i}", "Axis", (q[i - 1], turn))
        if turn != 0:
            frame.set_ang_vel(mount, u[i - 1] * turn)
        offset = vector(frames[parent], place.translation) + q[i - 1] * slide
        point = points[parent].locatenew(f"P{i}", offset)
        point.set_vel(frames[parent], u[i - 1] * slide)
        points[parent].set_vel(frames[parent], 0)
        point.v1pt_theory(points[parent], ground, frames[parent])
        point.a1pt_theory(points[parent], ground, frames[parent])
        centre = point.locatenew(f"C{i}", vector(frame, solid.lever))
        centre.v2pt_theory(point, ground, frame)
        centre.a2pt_theory(point, ground, frame)
        inertia = me.inertia(frame, *solid.inertia[[0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]])
        bodies.append(me.RigidBody(f"b{i}", centre, frame, solid.mass, (inertia, centre)))
        frames.append(frame)
        points.append(point)
    method = me.KanesMethod(ground, q, u, [x.diff() - v for x, v in zip(q, u, strict=True)])
    method.kanes_equations(bodies, [(x.masscenter, -9.81 * x.mass * ground.z) for x in bodies])
    accelerations = sp.symbols(f"a:{model.nv}")
    efforts = method.mass_matrix * sp.Matrix(accelerations) - method.forcing
    function = sp.lambdify(
        [q, u, accelerations], efforts, cse=True, use_imps=False, docstring_limit=0
    )
    return function(*state(model.nv)).ravel()


def joint_motion(model: pinocchio.Model, index: int) -> np.ndarray:
    jacobian = pinocchio.computeJointJacobian(model, model.createData(), np.zeros(model.nq), index)
    return jacobian[:, index - 1].round(14)


def vector(frame: me.ReferenceFrame, entries: np.ndarray) -> me.Vector:
    numbers = (int(x) if x.is_integer() else float(x) for x in entries)
    return sum((x * axis for x, axis in zip(numbers, frame, strict=True)), me.Vector(0))


if __name__ == "__main__":
    signal.alarm(PATIENCE)
    start = time.perf_counter()
    efforts = {"ours": ours, "kane": kane}[sys.argv[1]](sys.argv[2])
    print(time.perf_counter() - start, *efforts)
