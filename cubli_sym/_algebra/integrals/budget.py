"""A limit on processor time that needs neither signals nor the main thread."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType

_CALLS_BETWEEN_LOOKS = 512
_state = threading.local()


class TooMuchWorkError(BaseException):
    """A method gives up. It is no `Exception`, since SymPy swallows those in places."""


@contextlib.contextmanager
def budget(seconds: float) -> Iterator[None]:
    """Raise `TooMuchWorkError` in the block once this thread has worked for `seconds`.

    Python runs about half as fast meanwhile, so the methods whose cost is bounded by the size of
    their input do without. An inner budget never outlasts an outer one.
    """
    outer = getattr(_state, "deadline", float("inf"))
    deadline = min(outer, time.thread_time() + seconds)
    if time.thread_time() > deadline:
        raise TooMuchWorkError
    calls = itertools.cycle(range(_CALLS_BETWEEN_LOOKS))

    def watch(frame: FrameType, event: str, _: object) -> None:
        due = event == "call" and not next(calls) and time.thread_time() > deadline
        if due and _may_interrupt(frame):
            raise TooMuchWorkError

    previous = sys.getprofile()
    _state.deadline = deadline
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(previous if callable(previous) else None)
        if hasattr(previous, "enable"):  # cProfile's hook can be put back only by its own method
            previous.enable()  # type: ignore[union-attr]
        _state.deadline = outer


def _may_interrupt(frame: FrameType) -> bool:
    """Only SymPy's plain functions: a closing generator drops errors, and an import must end."""
    if frame.f_code.co_flags & inspect.CO_GENERATOR:
        return False
    if not frame.f_globals.get("__name__", "").startswith("sympy."):
        return False
    caller = frame.f_back
    while caller and caller.f_globals.get("__package__") != __package__:
        if caller.f_code.co_name == "<module>":
            return False
        caller = caller.f_back
    return True
