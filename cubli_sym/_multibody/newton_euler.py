"""The recursive Newton-Euler equations and the mass matrix, each body in its own axes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp

from cubli_sym._multibody.inertia import moved, summed
from cubli_sym._multibody.spatial import (
    ORIGIN,
    Matrix,
    Vector,
    added,
    applied,
    cross,
    scaled,
    transposed,
)
from cubli_sym._multibody.tree import GROUND, Segment, Tree
from cubli_sym._multibody.writer import Writer, dot

_CYCLES = ((0, 1, 2), (1, 2, 0), (2, 0, 1))

Wrench = tuple[Vector, Vector]


@dataclass(frozen=True)
class _Motion:
    """A point r of the segment accelerates at ``acceleration + tensor r``."""

    omega: Vector
    alpha: Vector
    acceleration: Vector
    #: The products of the components of omega.
    squares: Matrix
    tensor: Matrix


def efforts(
    tree: Tree, moments: Mapping[int, Matrix], gravity: Vector, writer: Writer
) -> dict[sp.Symbol, sp.Expr]:
    """Return M q'' + c for each coordinate."""
    # The ground accelerates upwards, which gives every body its weight.
    lift = writer.vector("a_0", scaled(-1, gravity))
    motions = {GROUND: _motion(ORIGIN, ORIGIN, lift, writer, GROUND)}
    carried: dict[int, list[Wrench]] = defaultdict(list)
    for index, segment in tree.segments.items():
        motions[index] = _passed_outwards(motions[segment.parent], segment, writer, index)
        # Taken now, only six numbers of each body wait for the inward pass.
        force, torque = _inertial_wrench(moments[index], motions[index], writer, index)
        carried[index] = [(writer.vector(f"F_{index}", force), writer.vector(f"N_{index}", torque))]

    totals: dict[sp.Symbol, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for index, segment in reversed(tree.segments.items()):
        forces, torques = zip(*carried[index], strict=True)
        wrench = _named((added(*forces), added(*torques)), writer, index)
        totals[segment.coordinate] += _along_joint(wrench, segment)
        carried[segment.parent].append(_passed_inwards(wrench, segment, writer, index))
    return dict(totals)


def mass_matrix(
    tree: Tree, moments: Mapping[int, Matrix], writer: Writer
) -> dict[tuple[sp.Symbol, sp.Symbol], sp.Expr]:
    """Return the entries of M that may differ from zero, by the composite-body method."""
    entries: dict[tuple[sp.Symbol, sp.Symbol], sp.Expr] = defaultdict(lambda: sp.S.Zero)
    carried: dict[int, list[Matrix]] = defaultdict(list)
    for index, segment in reversed(tree.segments.items()):
        composite = summed([moments[index], *carried[index]], writer, index)
        carried[segment.parent].append(moved(composite, segment.pose, writer, index))
        push = writer.vector(f"e_{index}", scaled(segment.multiplier, segment.axis))
        alpha, acceleration = (push, ORIGIN) if segment.turns else (ORIGIN, push)
        motion = _motion(ORIGIN, alpha, acceleration, writer, index)
        wrench = _inertial_wrench(composite, motion, writer, index)
        for number in tree.path(index):
            other, wrench = tree.segments[number], _named(wrench, writer, number)
            entry = _along_joint(wrench, other)
            entries[segment.coordinate, other.coordinate] += entry
            if number != index:
                entries[other.coordinate, segment.coordinate] += entry
            wrench = _passed_inwards(wrench, other, writer, number)
    return dict(entries)


def _motion(
    omega: Vector, alpha: Vector, acceleration: Vector, writer: Writer, index: int
) -> _Motion:
    squares = tuple(
        writer.vector(f"w_{index}{axis}", scaled(entry, omega))
        for axis, entry in zip("xyz", omega, strict=True)
    )
    rows = []
    for i, j, k in _CYCLES:
        row = {
            i: -squares[j][j] - squares[k][k],
            j: squares[i][j] - alpha[k],
            k: squares[i][k] + alpha[j],
        }
        rows.append(writer.vector(f"U_{index}{'xyz'[i]}", (row[0], row[1], row[2])))
    return _Motion(omega, alpha, acceleration, squares, tuple(rows))


def _passed_outwards(parent: _Motion, segment: Segment, writer: Writer, index: int) -> _Motion:
    back = transposed(segment.pose.rotation)
    at_joint = added(parent.acceleration, applied(parent.tensor, segment.pose.offset))
    acceleration = applied(back, writer.vector(f"b_{index}", at_joint))
    omega = writer.vector(f"Omega_{index}", applied(back, parent.omega))
    alpha = applied(back, parent.alpha)
    speed = writer.vector(f"v_{index}", scaled(segment.rate(1), segment.axis))
    push, swerve = scaled(segment.rate(2), segment.axis), cross(omega, speed)
    if segment.turns:
        omega, alpha = added(omega, speed), added(alpha, push, swerve)
    else:
        acceleration = added(acceleration, push, scaled(2, swerve))
    return _motion(
        writer.vector(f"omega_{index}", omega),
        writer.vector(f"alpha_{index}", alpha),
        writer.vector(f"a_{index}", acceleration),
        writer,
        index,
    )


def _inertial_wrench(moments: Matrix, motion: _Motion, writer: Writer, index: int) -> Wrench:
    """Return ∫ a dm and ∫ r × a dm."""
    first, u, w = moments[3][:3], motion.tensor, motion.squares
    force = added(scaled(moments[3][3], motion.acceleration), applied(u, first))
    torque = []
    for i, j, k in _CYCLES:
        on_j, on_k, axis = moments[j][j], moments[k][k], "xyz"[i]
        if on_j == 0 or on_k == 0:
            euler = dot((on_j, -on_k), (u[k][j], u[j][k]))
        else:
            about = writer.let(f"I_{index}{axis}{axis}", on_j + on_k)
            unevenness = writer.let(f"D_{index}{axis}", on_j - on_k)
            euler = dot((about, unevenness), (motion.alpha[i], w[j][k]))
        spread = writer.let(f"W_{index}{axis}", w[k][k] - w[j][j])
        products = moments[i][j], moments[i][k], moments[j][k]
        torque.append(euler + dot(products, (u[k][i], -u[j][i], spread)))
    return force, added(torque, cross(first, motion.acceleration))


def _passed_inwards(wrench: Wrench, segment: Segment, writer: Writer, index: int) -> Wrench:
    rotation = segment.pose.rotation
    force = writer.vector(f"g_{index}", applied(rotation, wrench[0]))
    return force, added(applied(rotation, wrench[1]), cross(segment.pose.offset, force))


def _named(wrench: Wrench, writer: Writer, index: int) -> Wrench:
    return writer.vector(f"f_{index}", wrench[0]), writer.vector(f"n_{index}", wrench[1])


def _along_joint(wrench: Wrench, segment: Segment) -> sp.Expr:
    return segment.multiplier * dot(segment.axis, wrench[1] if segment.turns else wrench[0])
