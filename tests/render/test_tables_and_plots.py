import io
import pickle

import nbformat
import numpy as np
import pytest
from matplotlib import pyplot
from nbclient import NotebookClient

from cubli_sym._errors import InputError
from cubli_sym._render.plots import plot_signals
from cubli_sym._render.tables import html_table, text_table

TIMES = np.linspace(0, 1, 20)


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure


def test_cells_stay_text():
    table = html_table(["<b>"], [["<script>&"]], caption="<i>")
    assert "<script>" not in table
    assert "&lt;script&gt;&amp;" in table
    assert "<b>" not in table
    assert "<i>" not in table


def test_text_columns_line_up():
    table = text_table(["name", "value"], [["a\nb", 1 / 3], ["longer", None]])
    assert table.splitlines() == ["name    value", "a\\nb    0.333333", "longer"]


def test_a_large_table_keeps_its_ends_and_says_its_size():
    lines = text_table(range(100), [[i] * 100 for i in range(1000)]).splitlines()
    assert len(lines) < 30
    assert lines[-2].startswith("999")
    assert lines[-1] == "(1000 rows, 100 columns)"


def test_each_signal_has_a_labelled_panel_with_its_limits_and_data():
    figure = plot_signals(
        TIMES,
        {"phi'": TIMES, "f": -TIMES},
        limits={"f": (-0.5, None), "phi'": (-np.inf, np.inf)},
        data={"f": (TIMES[::2], TIMES[::2])},
        units={"f": "N m"},
    )
    top, bottom = drawn(figure).axes
    assert (top.get_ylabel(), bottom.get_ylabel()) == (r"$\dot{\phi}$", "$f$ (N m)")
    assert bottom.get_xlabel() == "$t$ (s)"
    assert len(top.lines) == 1
    assert list(bottom.lines[-1].get_ydata()) == [-0.5, -0.5]
    assert [x.get_text() for x in bottom.get_legend().get_texts()] == ["measured", "$f$", "limit"]


def test_odd_names_are_drawn_as_text():
    names = ["a$b_", "$\\bad{$", "_x", "a\\$b$", "q''''", "d(u)/d(x_aθb)"]
    figure = drawn(plot_signals(TIMES, dict.fromkeys(names, TIMES)))
    assert [len(axes.get_legend().get_texts()) for axes in figure.axes] == [1] * len(names)


def test_very_many_signals_share_panels_by_kind():
    names = [f"joint{i}{kind}" for kind in ("", "'", ".effort") for i in range(30)]
    figure = plot_signals(TIMES, dict.fromkeys(names, TIMES))
    assert [len(axes.lines) for axes in figure.axes] == [30, 30, 30]


def test_nothing_to_plot_is_an_error():
    with pytest.raises(InputError, match="nothing to plot"):
        plot_signals(TIMES, {})


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_pyplot_holds_a_figure_only_once_it_is_shown():
    before = len(pyplot.get_fignums())
    figure = pickle.loads(pickle.dumps(plot_signals(TIMES, {"x": TIMES})))
    assert len(pyplot.get_fignums()) == before
    figure.show()
    assert pyplot.gcf() is figure
    pyplot.close(figure)


def test_a_notebook_shows_each_plot_once(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    call = "plot_signals([0, 1], {'x': [0, 1]})"
    uses = [call, f"figure = {call}", f"{call}.show()"]
    start = "from cubli_sym._render.plots import plot_signals"
    cells = [start, *uses, "from matplotlib import pyplot; pyplot.close(pyplot.figure())", *uses]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=120).execute()
    images = [
        sum("image/png" in x.get("data", ()) for x in cell.outputs) for cell in notebook.cells
    ]
    assert images == [0, 1, 1, 1, 0, 1, 1, 1]
