"""Explicit steps for as long as they pay, and implicit ones from then on."""

from __future__ import annotations

import numpy as np

from cubli_sym._numeric.stepping.explicit import Explicit
from cubli_sym._numeric.stepping.field import Field
from cubli_sym._numeric.stepping.implicit import Implicit
from cubli_sym._numeric.stepping.path import Pieces

#: About how many explicit steps cost as much as an implicit one.
_PATIENCE = 300.0
_FEW_STEPS = 200


class Nonlinear:
    """Steps one case."""

    def __init__(self, field: Field) -> None:
        self._explicit = Explicit(field, np.empty((1, 0)), _PATIENCE)
        self._implicit: Implicit | None = None
        self.states = self._explicit.states[0]

    def advance(self, start: float, until: float, pieces: Pieces) -> None:
        """Take `states` on to a stop."""
        explicit = self._explicit
        if self._implicit is None:
            states, count = self.states.copy(), pieces.count
            reached = explicit.advance(start, until, pieces)
            if reached < until and pieces.count - count <= _FEW_STEPS:
                # Stiff from the start: these steps are the explicit method's worst, so redo them.
                self.states[:] = states
                pieces.go_back(count)
            else:
                start = reached
        if start < until:
            if self._implicit is None:
                self._implicit = Implicit(explicit.field, self.states, explicit.peaks[0])
            self._implicit.advance(start, until, pieces)
