"""A trajectory that knows the system it satisfies."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cubli_sym._core.check import Check, check
from cubli_sym._core.motion import Motion
from cubli_sym._core.trajectory import Trajectory

if TYPE_CHECKING:
    from cubli_sym._core.system import System


class Solution(Trajectory):
    """A `Trajectory` that satisfies a `System`. `System.invert` and `System.simulate` make one.

    Examples
    --------
    >>> import cubli_sym as cs
    >>> plant = cs.System("q'' = u", inputs=["u"])
    >>> solution = plant.invert(cs.Trajectory({"q": "sin(t)"}, duration=3))
    >>> solution.expr("u"), solution.check().ok
    (-sin(t), True)
    """

    _system: System

    def __init__(self) -> None:
        raise TypeError("a Solution comes from System.invert or System.simulate.")

    @classmethod
    def _solving(cls, system: System, motion: Motion) -> Solution:
        solution = object.__new__(cls)
        vars(solution).update(_system=system, _motion=motion)
        return solution

    @property
    def system(self) -> System:
        """The system, at this solution's values."""
        motion, own = self._motion, self._system.parameters
        return self._system.with_values({x: v for x, v in motion.values.items() if x in own})

    def check(self, *, tolerance: float = 1e-6) -> Check:
        """Apply the inputs to the system, and compare its outputs with those asked for.

        The simulation restarts on the solution in windows short enough that an unstable system
        cannot magnify rounding. For an approximate inverse this measures its output error.
        """
        return check(self._system._plant, self._motion, tolerance)
