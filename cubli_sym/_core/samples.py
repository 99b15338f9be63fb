"""Times and named columns, measured or computed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cubli_sym._algebra.names import name_of
from cubli_sym._errors import InputError, unknown_name
from cubli_sym._render.tables import html_table, text_table

_ROWS_SHOWN = 5


class Samples:
    """Times and named columns, measured or computed."""

    __slots__ = ("_array", "_names", "_time", "_units")
    _time: NDArray[np.float64]
    _names: tuple[str, ...]
    _array: NDArray[np.float64]
    _units: tuple[str, ...]

    def __init__(self, time: ArrayLike, columns: Mapping[Any, ArrayLike]) -> None:
        times = _numbers(time, "time")
        if not np.isfinite(times).all():
            raise InputError(f"time {np.argmin(np.isfinite(times))} is not a finite number.")
        if not hasattr(columns, "items"):
            raise InputError("columns must map names to values, as in {'theta': angles}.")
        names: list[str] = []
        array = np.empty((len(times), len(columns.keys())))
        for key, values in columns.items():
            name = name_of(key)
            column = _numbers(values, f"column {name!r}")
            if name in names:
                raise InputError(f"two columns are named {name!r}. Rename one.")
            if len(column) != len(times):
                raise InputError(
                    f"column {name!r} has {len(column)} values for {len(times)} times. "
                    "Give one value for each time, with nan where there is none."
                )
            array[:, len(names)] = column
            names.append(name)
        self._hold(times.copy(), names, array, None)

    @classmethod
    def _of(
        cls,
        time: NDArray[np.float64],
        names: Iterable[str],
        array: NDArray[np.float64],
        units: Mapping[str, str] | None = None,
    ) -> Samples:
        """Wrap float64 arrays of shapes (n,) and (n, k), neither copied nor checked."""
        samples = object.__new__(cls)
        samples._hold(time, names, array, units)
        return samples

    def _hold(
        self,
        time: NDArray[np.float64],
        names: Iterable[str],
        array: NDArray[np.float64],
        units: Mapping[str, str] | None,
    ) -> None:
        time, array, names = time.view(), array.view(), tuple(names)
        time.flags.writeable = array.flags.writeable = False
        stated = tuple((units or {}).get(name, "") for name in names)
        for slot, content in zip(self.__slots__, (array, names, time, stated), strict=True):
            object.__setattr__(self, slot, content)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("Samples are frozen. Make new ones with Samples(time, columns).")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._time, self._names, self._array, dict(self.units))

    @property
    def time(self) -> NDArray[np.float64]:
        """The times in seconds, of shape (n,)."""
        return self._time

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the columns; time is not one of them."""
        return self._names

    @property
    def array(self) -> NDArray[np.float64]:
        """All the columns, of shape (n, len(names))."""
        return self._array

    @property
    def units(self) -> Mapping[str, str]:
        """The unit that each column is held in; empty where none was stated."""
        return MappingProxyType(dict(zip(self._names, self._units, strict=True)))

    def __getitem__(self, key: object) -> NDArray[np.float64]:
        name = key if isinstance(key, str) and key in self._names else name_of(key)
        if name not in self._names:
            raise unknown_name(name, self._names, "column")
        return self._array[..., self._names.index(name)]

    def __contains__(self, key: object) -> bool:
        return key in self._names or name_of(key) in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return self._time.size

    def _table(self) -> tuple[list[str], list[list[str]]]:
        header = ["t (s)", *(f"{x} ({unit})" if unit else x for x, unit in self.units.items())]
        count = len(self)
        time, array = self._time.reshape(count), self._array.reshape(count, len(self._names))

        def rows(indices: range) -> list[list[str]]:
            return [[f"{time[i]:.13g}", *(f"{x:.6g}" for x in array[i])] for i in indices]

        if count <= 2 * _ROWS_SHOWN + 1:
            return header, rows(range(count))
        gap = ["..."] * len(header)
        return header, [*rows(range(_ROWS_SHOWN)), gap, *rows(range(count - _ROWS_SHOWN, count))]

    def __repr__(self) -> str:
        return f"Samples at {len(self):,} times\n{text_table(*self._table())}"

    def _repr_html_(self) -> str:
        return html_table(*self._table(), f"Samples at {len(self):,} times")


def _numbers(values: ArrayLike, what: str) -> NDArray[np.float64]:
    try:
        given = np.asanyarray(values)
        if given.dtype.kind not in "biufO":
            raise TypeError(given.dtype)
        numbers = given.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must hold real numbers, in SI units and radians.") from None
    if numbers.ndim != 1:
        raise InputError(f"{what} must be one-dimensional, but has shape {numbers.shape}.")
    return np.asarray(numbers.filled(np.nan) if np.ma.isMaskedArray(numbers) else numbers)  # type: ignore[attr-defined]
