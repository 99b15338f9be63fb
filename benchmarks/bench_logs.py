"""Reading and writing a long log, beside NumPy."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import cubli_sym as cs
from benchmarks.harness import Row, time_once


def _reading(job: str, peer: str, path: Path, table: np.ndarray, theirs) -> Row:
    results = []
    seconds = [time_once(lambda f=f: results.append(f(path))) for f in (cs.Samples.read, theirs)]
    np.testing.assert_equal(np.c_[results[0].time, results[0].array], table)
    np.testing.assert_equal(results[1], table)
    return Row(f"Read {len(table):,} rows of 5 columns, {job}", peer, *seconds)


def _with_commas(path: Path) -> np.ndarray:
    with path.open() as file:
        return np.loadtxt((line.replace(",", ".") for line in file), delimiter=";", skiprows=1)


def run(scale: float) -> Iterator[Row]:
    count = max(1000, int(1_000_000 * scale))
    values = np.random.default_rng(0).normal(size=(count, 4)).round(5)
    table = np.c_[np.arange(count) / 1000, values]
    log = cs.Samples(table[:, 0], dict(zip("abcd", values.T, strict=True)))
    with tempfile.TemporaryDirectory() as folder:
        path, other = Path(folder, "log.csv"), Path(folder, "other.csv")
        ours = time_once(lambda: log.write(path))
        theirs = time_once(lambda: np.savetxt(other, table, fmt="%.17g", delimiter=","))
        np.testing.assert_equal(np.loadtxt(other, delimiter=","), table)
        yield Row(f"Write {count:,} rows of 5 columns", "`numpy.savetxt`", ours, theirs)

        def plain(path: Path) -> np.ndarray:
            return np.loadtxt(path, delimiter=",", skiprows=1)

        yield _reading("plain CSV", "`numpy.loadtxt`, told the dialect", path, table, plain)
        other.write_text(path.read_text().replace(",", ";").replace(".", ","))
        yield _reading(
            "decimal commas", "`numpy.loadtxt` on mended lines", other, table, _with_commas
        )

        def gappy(path: Path) -> np.ndarray:
            return np.genfromtxt(path, delimiter=",", skip_header=1)

        table[::7, 2] = np.nan
        cs.Samples(table[:, 0], dict(zip("abcd", table[:, 1:].T, strict=True))).write(path)
        path.write_text(path.read_text().replace("nan", ""))
        yield _reading("empty cells", "`numpy.genfromtxt`", path, table, gappy)
