"""The figure behind every plot. This module loads Matplotlib: import it where it is needed."""

from __future__ import annotations

import io
import sys
from typing import Any

from matplotlib.figure import Figure


class Plot(Figure):
    """A Matplotlib figure that pyplot does not keep alive, and that a notebook shows once."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")
        self._displayed = False
        shell = _notebook()
        if shell is not None:
            shell.events.register("post_execute", self._after_cell)

    def show(self, warn: bool = True) -> None:
        """Show the figure: in the notebook, or in a window as `pyplot.show` does."""
        if _notebook() is not None:
            sys.modules["IPython"].display.display(self)
            return
        from matplotlib import pyplot

        if self.canvas.manager is None:
            # Older versions of pyplot adopt a figure only from the class that they are given.
            adopt: Any = lambda **options: self  # noqa: E731
            pyplot.figure(FigureClass=adopt)
        pyplot.show()

    def _repr_mimebundle_(self, **options: object) -> dict[str, bytes]:
        self._displayed = True
        image = io.BytesIO()
        self.savefig(image, format="png")
        return {"image/png": image.getvalue()}

    def _after_cell(self) -> None:
        _notebook().events.unregister("post_execute", self._after_cell)
        if not self._displayed:
            self.show()


def _notebook() -> Any:
    """Return the IPython shell, if this is the kernel of a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None
