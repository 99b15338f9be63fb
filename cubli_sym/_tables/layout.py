"""Where the table starts among a file's first rows, and which of them are its header."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from cubli_sym._errors import InputError
from cubli_sym._tables.cells import Cell, Kind, read_cell
from cubli_sym._tables.headers import bare_unit, mentions_time, names_time
from cubli_sym._tables.sheet import MOST_COLUMNS, check_size, quoted
from cubli_sym._tables.units import is_time_unit, unit_of

_ROWS_JUDGED = 60
_HEADER_ROWS = 8


@dataclass
class Row:
    """One line of a file. The cells of a comment are those after its marker."""

    line: int
    text: str
    cells: list[str]
    comment: bool = False

    @functools.cached_property
    def contents(self) -> list[Cell]:
        return [read_cell(cell) for cell in self.cells]

    def count(self, *kinds: Kind) -> int:
        return sum(cell.kind in kinds for cell in self.contents)

    @property
    def values(self) -> int:
        return self.count(Kind.NUMBER, Kind.CLOCK)

    @property
    def looks_like_data(self) -> bool:
        if self.comment or not self.values:
            return False
        return self.contents[0].has_value or self.values > self.count(Kind.TEXT)


@dataclass
class Layout:
    """Where the data start, and what heads them. `examples` holds a typical cell of each column."""

    first_line: int
    examples: list[Cell]
    headers: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        return len(self.examples)


Splits = Callable[[Row], Iterable[list[str]]]


def spread(count: int) -> list[int]:
    """Return the indices of the few rows by which many are judged."""
    last = range(max(0, count - _ROWS_JUDGED // 4), count)
    return sorted({*range(0, count, max(1, count // _ROWS_JUDGED)), *last}, reverse=True)


def typical(rows: Sequence[Row]) -> list[Row]:
    """Return the rows of data that have the prevailing width."""
    data = [row for row in rows if row.looks_like_data]
    data = data or [row for row in rows if row.values and not row.comment]
    widths: Counter[int] = Counter()
    for row in data:
        widths[len(row.cells)] += row.values
    width = max(widths, key=widths.__getitem__, default=0)
    return [row for row in data if len(row.cells) == width]


def find_layout(
    rows: Iterable[Row], body: Sequence[Row], splits: Splits = lambda row: [row.cells]
) -> Layout:
    """Lay out a table like `body`. `splits` gives the ways to cut a row that may be a header."""
    check_size(len(body[0].cells), MOST_COLUMNS, "columns")
    examples = [_example(cells) for cells in zip(*(row.contents for row in body), strict=True)]
    layout = Layout(max(row.line for row in body), examples)
    above = []
    for row in rows:
        if row.line == layout.first_line or _fits(row, examples):
            layout.first_line = row.line
            break
        if any(map(str.strip, row.cells)):
            above.append(row)
    # Damaged rows at the top of the table are still data, and must not pass for a title.
    damaged = []
    while above and _is_damaged_data(above[-1], examples):
        damaged.append(above.pop())
    _read_header(layout, above, splits)
    if damaged and (layout.headers or len(damaged) > 1 or len(damaged[0].cells) == layout.width):
        layout.first_line = damaged[-1].line
    elif damaged:
        layout.notes.append(f"line {damaged[0].line} is no whole row, and was left out.")
    if lost := [row for row in above if row.values > 1 and _all_numbers(row)]:
        layout.notes.append(f"line {lost[0].line} holds numbers above the table, and was left out.")
    return layout


def _example(cells: Sequence[Cell]) -> Cell:
    filled = [cell for cell in cells if cell.kind is not Kind.EMPTY] or list(cells)
    form = Counter((x.kind, x.unit, x.label) for x in filled).most_common(1)[0][0]
    return next(x for x in filled if (x.kind, x.unit, x.label) == form)


def _fits(row: Row, examples: Sequence[Cell]) -> bool:
    if row.comment or len(row.cells) != len(examples) or not row.values:
        return False
    pairs = [(x, like) for x, like in zip(row.contents, examples, strict=True) if like.has_value]
    return any(x.has_value for x, _ in pairs) and all(
        x.kind is Kind.EMPTY or (x.kind, x.label) == (like.kind, like.label) for x, like in pairs
    )


def _all_numbers(row: Row) -> bool:
    return not row.comment and not row.count(Kind.TEXT) and not any(x.label for x in row.contents)


def _is_damaged_data(row: Row, examples: Sequence[Cell]) -> bool:
    if row.comment or not row.values or names_time(row.cells) or _are_units(row.cells):
        return False
    if len(row.cells) == len(examples):
        return 2 * row.values >= sum(like.has_value for like in examples)
    return row.contents[0].kind is Kind.NUMBER and not row.contents[0].label


def _are_units(cells: Sequence[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    if not filled or any(mentions_time(x) and not unit_of(bare_unit(x)) for x in filled):
        return False
    units = [x for x in filled if x != bare_unit(x) or (x[0] not in "0123456789" and unit_of(x))]
    first = filled[0].lower()
    return (
        2 * len(units) > len(filled)
        or (first[0].isalpha() and is_time_unit(first))
        or "mm:ss" in first
    )


def _read_header(layout: Layout, above: Sequence[Row], splits: Splits) -> None:
    plain = [row for row in above if not row.comment][-_HEADER_ROWS:]
    needed = [i for i, like in enumerate(layout.examples) if like.has_value]

    def fitted(row: Row) -> list[str]:
        for cells in splits(row):
            # A header may name a last column of comments that no row fills.
            extra = "".join(cells[layout.width :]).strip().lower()
            if len(cells) > max(needed, default=0) and extra in ("", "comment"):
                padded = (cells + [""] * layout.width)[: layout.width]
                return [cell.strip().rstrip(",;") for cell in padded]
        return []

    def names_columns(cells: list[str]) -> bool:
        words = sum(read_cell(cells[i]).kind is Kind.TEXT for i in needed)
        # Channels may be numbered, as in "time,1,2"; but "Time,10:32" is a remark.
        numbered = names_time(cells) and any(cell.isdigit() for cell in cells)
        return 2 * words > len(needed) or numbered

    for rows in (plain, above[-_HEADER_ROWS:]):
        candidates = [cells for row in reversed(rows) if (cells := fitted(row))]
        names = [cells for cells in candidates if names_columns(cells) and not _are_units(cells)]
        names = names or [cells for cells in candidates if names_columns(cells)][-1:]
        if names:
            layout.headers = next((cells for cells in names if names_time(cells)), names[0])
            _read_units(layout, [fitted(row) or row.cells for row in above[-_HEADER_ROWS:]])
            return
    if plain:
        _reject_header(layout, plain[-1])


def _read_units(layout: Layout, rows: list[list[str]]) -> None:
    below = rows[rows.index(layout.headers) + 1 :] if layout.headers in rows else []
    units = next((x for x in below if 1 < len(x) <= layout.width and _are_units(x)), [])
    layout.units = [bare_unit(cell) for cell in units]


def _reject_header(layout: Layout, row: Row) -> None:
    names = [cell for cell in row.cells if cell.strip()]
    if len(names) < 2 or row.values or re.search(r"[:=]", row.text):
        return
    mismatch = (
        f"line {row.line}, {quoted(row.text)}, has {len(names)} names "
        f"for rows of {layout.width} cells"
    )
    if names_time(names):
        raise InputError(f"{mismatch}. Mend it, or delete it and use the names c1, c2, ...")
    layout.notes.append(f"{mismatch}, so it was taken for a title.")
