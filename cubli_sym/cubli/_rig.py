"""A cubli's masses and lengths."""

from __future__ import annotations

import dataclasses
import math
import numbers
from dataclasses import dataclass

from cubli_sym import InputError


@dataclass(frozen=True, kw_only=True)
class Rig:
    """A body that turns about its edge, with a reaction wheel.

    Parameters
    ----------
    body_mass, wheel_mass
        In kg.
    body_distance, wheel_distance
        From the pivot to each centre of mass, in m.
    body_inertia
        Of the body without its wheel, about the pivot, in kg m².
    wheel_inertia
        About the wheel's own axle, in kg m².
    gravity
        In m/s².

    Examples
    --------
    >>> from cubli_sym import cubli
    >>> rig = cubli.Rig(body_mass=0.548, body_distance=0.08498, body_inertia=4.8e-3,
    ...                 wheel_mass=0.222, wheel_distance=0.093, wheel_inertia=0.601e-3)
    >>> round(rig.alpha, 1), round(rig.beta, 2)
    (98.1, 11.18)
    """

    body_mass: float
    body_distance: float
    body_inertia: float
    wheel_mass: float
    wheel_distance: float
    wheel_inertia: float
    gravity: float = 9.81

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
                raise InputError(f"{name} must be a number that is not negative, but is {value!r}.")
        if min(self.wheel_inertia, self.inertia) == 0 or self.alpha == 0:
            raise InputError("a rig needs weight, and inertia in its body and in its wheel.")

    @property
    def inertia(self) -> float:
        """Θ, the inertia about the pivot with the wheel as a point mass, in kg m²."""
        return self.body_inertia + self.wheel_mass * self.wheel_distance**2

    @property
    def alpha(self) -> float:
        """The moment of gravity over Θ, in 1/s²."""
        moment = self.body_mass * self.body_distance + self.wheel_mass * self.wheel_distance
        return moment * self.gravity / self.inertia

    @property
    def beta(self) -> float:
        """Θ over the wheel's inertia."""
        return self.inertia / self.wheel_inertia

    def _repr_html_(self) -> str:
        rows = {
            **dataclasses.asdict(self),
            "inertia": self.inertia,
            "alpha": self.alpha,
            "beta": self.beta,
        }
        cells = "".join(
            f"<tr><td>{name}</td><td>{value:.6g}</td></tr>" for name, value in rows.items()
        )
        return f"<table><caption>Rig, in SI units</caption>{cells}</table>"
