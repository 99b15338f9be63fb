"""The lift-up of a cubli, and models of the artefacts in its moment function."""

from cubli_sym.cubli._lift import lift_up, system
from cubli_sym.cubli._rig import Rig

__all__ = ["Rig", "lift_up", "system"]
