"""From the user's parts to a checked description."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import sympy as sp

from cubli_sym._algebra.names import Names, entries_of, listing, name_of
from cubli_sym._algebra.symbols import TIME, order_of, stem_of, symbol, symbols_in
from cubli_sym._errors import InputError, ModelError, listed, unknown_name
from cubli_sym._multibody.description import (
    Articulation,
    Closure,
    Description,
    Load,
    Point,
    Solid,
    Span,
    effort_name,
)
from cubli_sym._multibody.parts import Body, Joint, Link, Loop, frozen
from cubli_sym._multibody.spatial import IDENTITY, ORIGIN, Matrix, Vector, scaled

_GROUNDS = ("ground", "base", "world")
_AXES = dict(zip("xyz", IDENTITY, strict=True))
# CAD programs write noise of either sign where an inertia is zero.
_NOISE = 1e-12

Part = TypeVar("Part")


def described(bodies: Any, loops: Any, links: Any, gravity: Any, names: Names) -> Description:
    bodies = _parts(bodies, Body, "bodies")
    reader = _Reader(names, [_text(body.name, "a body") for body in bodies])
    return Description(
        tuple(map(reader.body, bodies)),
        reader.vector(frozen(gravity), "gravity"),
        tuple(map(reader.loop, _parts(loops, Loop, "loops"))),
        tuple(map(reader.link, _parts(links, Link, "links"))),
    )


def with_laws(
    description: Description, joints: Any, links: Any, points: Any, names: Names
) -> Description:
    """Return the description with more forces, which add to those that it has."""
    reader = _Reader(names, [body.name for body in description.bodies])
    forces = [(name, names.read(law)) for name, law in entries_of(joints, "joints")]
    spans = {link.name: link for link in description.links}
    for name, _ in forces:
        if name not in description.moving:
            raise unknown_name(name, description.moving, "joint")
    for name, law in entries_of(links, "links"):
        if name not in spans:
            raise unknown_name(name, spans, "link")
        tension = spans[name].tension + names.read(law)
        spans[name] = dataclasses.replace(spans[name], tension=tension)
    if not isinstance(points, Mapping | None):
        raise InputError("points must be a mapping from a body, or (body, (x, y, z)), to a force.")
    loads = [reader.load(frozen(place), frozen(force)) for place, force in (points or {}).items()]
    return dataclasses.replace(
        description,
        joint_forces=(*description.joint_forces, *forces),
        links=tuple(spans.values()),
        loads=(*description.loads, *loads),
    )


def check(description: Description, values: Mapping[str, float]) -> None:
    """Raise one error that names every fault."""
    faults = [
        *_name_faults(description),
        *_tree_faults(description),
        *_mass_faults(description, values),
        *_formula_faults(description),
    ]
    if faults:
        more = [f"There are {len(faults) - 8} more faults."] if len(faults) > 8 else []
        raise ModelError("\n".join([*faults[:8], *more]))


class _Reader:
    def __init__(self, names: Names, bodies: Sequence[str]) -> None:
        self._names = names
        self._bodies = dict.fromkeys(bodies)

    def vector(self, given: Any, what: str) -> Vector:
        if not isinstance(given, tuple) or len(given) != 3:
            raise InputError(f"{what} must be three numbers or formulas, not {str(given)[:60]}.")
        return tuple(map(self._names.read, given))

    def body(self, body: Body) -> Solid:
        joints: list[Joint] = listing(body.joints)
        chain = tuple(map(self._joint, joints))
        for before, joint in zip(chain, joints[1:], strict=False):
            if joint.parent not in (None, joints[0].parent, body.name, before.name):
                raise ModelError(
                    f"the joints of body {body.name!r} form one chain, so {name_of(joint.name)!r} "
                    f"cannot hang on {joint.parent!r}. Close a second path with a Loop."
                )
        return Solid(
            body.name,
            self._owner(joints[0].parent),
            chain,
            self._names.read(body.mass),
            self.vector(body.com, f"the com of {body.name!r}"),
            self._inertia(body),
        )

    def loop(self, loop: Loop) -> Closure:
        name = _text(loop.name, "a loop")
        if loop.kind == "equation":
            left, right = self._names.read_equation(loop.formula)
            return Closure(name, loop.kind, (), left - right)
        ends = tuple(map(self._point, loop.ends))
        return Closure(name, loop.kind, ends, self._names.read(loop.formula))

    def link(self, link: Link) -> Span:
        ends = self._point(link.first), self._point(link.second)
        return Span(_text(link.name, "a link"), ends, self._names.read(link.force))

    def load(self, place: Any, given: Any) -> Load:
        what = f"the force at {place!r}"
        if isinstance(given, tuple) and len(given) == 6:
            return Load(self._point(place), *(self.vector(x, what) for x in (given[:3], given[3:])))
        return Load(self._point(place), self.vector(given, what), ORIGIN)

    def _owner(self, name: Any) -> str | None:
        if name is None or (name in _GROUNDS and name not in self._bodies):
            return None
        return _text(name, "a body")

    def _point(self, place: Any) -> Point:
        body, at = place if isinstance(place, tuple) and len(place) == 2 else (place, (0, 0, 0))
        if isinstance(at, str):
            body, at = f"{body}.{at}", (0, 0, 0)
        if isinstance(body, tuple) and len(body) == 3:
            body, at = None, body
        owner = self._owner(body)
        if owner is not None and owner not in self._bodies:
            raise unknown_name(owner, [*self._bodies, "ground"], "body or point")
        return Point(owner, self.vector(at, f"a point of {owner or 'the ground'}"))

    def _joint(self, joint: Joint) -> Articulation:
        name = name_of(joint.name)
        if isinstance(joint.name, sp.Expr):
            self._names.read(joint.name)
        if isinstance(joint.axis, str) and joint.axis.lower().lstrip("+-") in _AXES:
            axis = scaled(-1 if "-" in joint.axis else 1, _AXES[joint.axis[-1].lower()])
        else:
            axis = self.vector(joint.axis, f"the axis of {name!r}")
        at, rpy = (
            self.vector(joint.at, f"at of {name!r}"),
            self.vector(joint.rpy, f"rpy of {name!r}"),
        )
        return Articulation(name, joint.kind, axis, at, rpy)

    def _inertia(self, body: Body) -> Matrix:
        entries = [self._names.read(entry) for entry in listing(body.inertia)]
        layouts = {1: "0...0...0", 3: "0...1...2", 6: "012134245", 9: "012345678"}
        if len(entries) not in layouts:
            raise InputError(
                f"the inertia of {body.name!r} has {len(entries)} entries. Give one value, "
                "(xx, yy, zz), (xx, xy, xz, yy, yz, zz) or a 3×3 matrix."
            )
        flat = [sp.S.Zero if x == "." else entries[int(x)] for x in layouts[len(entries)]]
        return tuple(tuple(flat[row : row + 3]) for row in (0, 3, 6))


def _parts(given: Any, kind: type[Part], what: str) -> list[Part]:
    parts = listing(given)
    for part in parts:
        if not isinstance(part, kind):
            raise InputError(f"{what} must be {kind.__name__} objects, not {str(part)[:60]!r}.")
    return parts


def _text(name: Any, what: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"the name of {what} must be text, not {str(name)[:60]!r}.")
    return name


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _signals(description: Description) -> Iterator[str]:
    yield from (x.name for body in description.bodies for x in body.joints if x.kind != "fixed")
    yield from map(effort_name, description.joints)
    yield from description.reactions


def _name_faults(description: Description) -> Iterator[str]:
    for kind, names in (
        ("bodies", (body.name for body in description.bodies)),
        ("joints, loops or links", (x for x in _signals(description) if not x.endswith(".effort"))),
    ):
        if repeated := _repeated(names):
            yield f"several {kind} give the name {listed(repeated)}. Rename them."
    if odd := [name for name in description.moving if name == "t" or name.endswith("'")]:
        yield f"a joint cannot be called {listed(odd)}: t is the time, and a prime a derivative."
    if not description.joints:
        yield "no joint moves. Give a body a revolute or a prismatic joint."
    for joint in description.moving.values():
        if joint.axis == ORIGIN:
            yield f"the axis of joint {joint.name!r} is zero. Give it a direction."


def _tree_faults(description: Description) -> Iterator[str]:
    parents = {body.name: body.parent for body in description.bodies}
    settled: set[str | None] = {None}
    for body in description.bodies:
        path: dict[str, None] = {}
        name: str | None = body.name
        while name in parents and name not in settled and name not in path:
            path[name], name = None, parents[name]
        if name in path:
            cycle = list(path)[list(path).index(str(name)) :]
            yield (
                f"the parents of {listed(cycle)} form a cycle. Attach one of them towards the "
                "ground, and close the cycle with a Loop."
            )
        elif name not in settled:
            missing = unknown_name(str(name), [*parents, "ground"], "body")
            yield f"the parent of {list(path)[-1]!r} is missing: {missing}"
        settled.update(path)


def _mass_faults(description: Description, values: Mapping[str, float]) -> Iterator[str]:
    numbers = {symbol(name): sp.Float(value) for name, value in values.items()}
    for body in description.bodies:
        mass, *moments = (
            x.xreplace(numbers) for x in (body.mass, *(body.inertia[i][i] for i in range(3)))
        )
        if mass.is_number and float(mass) < 0:
            yield f"body {body.name!r} has the negative mass {float(mass):g}. Make it 0 or more."
        if any(x.is_number and float(x) < -_NOISE for x in moments):
            yield f"body {body.name!r} has a negative moment of inertia. Make it 0 or more."
        pairs = ((body.inertia[i][j], body.inertia[j][i]) for i, j in ((0, 1), (0, 2), (1, 2)))
        gaps = (sp.expand(a - b) for a, b in pairs if a != b)
        if any(not gap.is_number or abs(gap) > _NOISE for gap in gaps):
            yield f"the inertia of body {body.name!r} is not symmetric. Check its entries."


def _formula_faults(description: Description) -> Iterator[str]:
    measures, signals = description.measures, set(_signals(description))
    constants = symbols_in(*description.constants())
    if moving := [x for x in constants if x == TIME or order_of(x) or x.name in measures | signals]:
        yield (
            f"masses, places and gravity are constant, so they cannot hold {listed(moving)}. "
            "Model what moves as a joint, and drive it."
        )
    read = symbols_in(*description.laws())
    others = [x for x in read if stem_of(x) not in measures and (order_of(x) or x.name in signals)]
    if wrong := others + [x for x in read if stem_of(x) in measures and order_of(x) > 1]:
        yield (
            f"a law cannot read {listed(wrong)}. It may read t, parameters, and the value or rate "
            f"of <link>.length, <body>.x, .y, .z and the joints {listed(description.moving)}."
        )
    for loop in description.loops:
        if rates := [x for x in symbols_in(loop.formula) if order_of(x)]:
            yield f"loop {loop.name!r} holds {listed(rates)}. State it in positions, not rates."
        if loop.kind == "rod" and loop.formula.is_number and loop.formula <= 0:
            yield f"rod {loop.name!r} needs a positive length. Use Loop.ball to join two points."
