"""Signals over time, with their limits and the data that they explain."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cubli_sym._errors import InputError
from cubli_sym._render.notation import parsed
from cubli_sym._render.tables import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 24
_MOST_ROWS = 6
_MOST_LEGEND_ENTRIES = 10
_LABEL_WIDTH = 20


def plot_signals(
    times: ArrayLike,
    columns: Mapping[str, ArrayLike],
    *,
    limits: Mapping[str, tuple[float | None, float | None]] | None = None,
    data: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
    units: Mapping[str, str] | None = None,
) -> Figure:
    """Draw each column over time in a panel of its own; very many share panels by kind.

    `limits` are drawn as dashed lines, and `data` (times, values) as points under the curves.
    """
    from cubli_sym._render.figure import Plot

    limits, data, units = limits or {}, data or {}, units or {}
    panels = _panels(list(dict.fromkeys([*columns, *data])))
    across = math.ceil(len(panels) / _MOST_ROWS)
    down = math.ceil(len(panels) / across)
    figure = Plot(3.2 + 3.2 * across, 1.4 + 1.5 * down)
    for index, (title, names) in enumerate(panels):
        first = figure.axes[0] if index else None
        place = index % down * across + index // down + 1
        axes = figure.add_subplot(down, across, place, sharex=first)
        entries: dict[str, Any] = {}
        for name in names:
            if name in data:
                entries["measured"] = _points(axes, *data[name])
            if name in columns:
                (entries[_label(name)],) = axes.plot(times, columns[name], linewidth=1.4)
            colour = "C3" if len(names) == 1 else axes.lines[-1].get_color()
            for level in limits.get(name, ()):
                if level is not None and math.isfinite(level):
                    entries["limit"] = axes.axhline(level, color=colour, ls="--", linewidth=1)
        unit = f" ({_plain(units[title])})" if units.get(title) else ""
        axes.set_ylabel(_wrapped(_label(title)) + unit)
        _finish(axes, entries, lowest=index % down == down - 1 or index == len(panels) - 1)
    figure.align_ylabels()
    return figure


def _panels(names: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Return the title of each panel, and the names drawn in it."""
    if not names:
        raise InputError("there is nothing to plot. Name at least one signal.")
    if len(names) <= MOST_PANELS:
        return [(name, [name]) for name in names]
    kinds: dict[str, list[str]] = {}
    for name in names:
        stem = name.rstrip("'")
        kind = stem.rpartition(".")[2] if "." in stem else "signals"
        kinds.setdefault(kind + name[len(stem) :], []).append(name)
    if len(kinds) > MOST_PANELS:
        kinds = {"signals": list(names)}
    return [(f"{kind} ({len(group)})", group) for kind, group in kinds.items()]


def _points(axes: Axes, times: ArrayLike, values: ArrayLike) -> Any:
    many = np.size(times) > 2000
    size = 1.5 if many else 4
    return axes.plot(times, values, ".", color="0.6", markersize=size, rasterized=many)[0]


def _finish(axes: Axes, entries: Mapping[str, Any], *, lowest: bool) -> None:
    axes.grid(alpha=0.3)
    axes.margins(x=0)
    if lowest:
        axes.set_xlabel("$t$ (s)")
    else:
        axes.tick_params(labelbottom=False)
    if len(entries) <= _MOST_LEGEND_ENTRIES:
        # Looking for the best place takes seconds among a million points.
        crowded = sum(np.size(line.get_xdata()) for line in axes.lines) > 50_000
        place: Any = "upper right" if crowded else "best"
        axes.legend(list(entries.values()), list(entries), loc=place, fontsize="small")


def _label(name: str) -> str:
    notation, order = parsed(name)
    if notation.is_mathematical:
        return f"${notation.latex(order, inline=True)}$"
    return _plain(name)


def _plain(text: str) -> str:
    # Matplotlib reads mathematics between dollars, and hides a label that starts with "_".
    return re.sub("^_", " _", printable(text).replace("$", r"\$"))


def _wrapped(label: str) -> str:
    if label.startswith("$"):
        return label
    lines = [""]
    for word in re.split(r"(?<=[/. ])", label):
        if lines[-1] and len(lines[-1] + word) > _LABEL_WIDTH:
            lines.append("")
        lines[-1] += word
    return "\n".join(lines)
