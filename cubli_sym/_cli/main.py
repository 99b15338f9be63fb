"""The ``cubli-sym`` command. Nothing heavy is imported until a job runs."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Sequence

from cubli_sym import CubliError, __version__
from cubli_sym._cli import invdyn, lift

_INTERRUPTED = 130


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="cubli-sym", description="Derive the exact input for the motion you want."
    )
    root.add_argument("--version", action="version", version=f"cubli-sym {__version__}")
    jobs = root.add_subparsers(required=True, metavar="COMMAND")
    for name, module, summary in (
        ("lift", lift, "derive the moment function that lifts a cubli"),
        ("invdyn", invdyn, "compute a mechanism's actuator efforts along a motion"),
    ):
        # Without abbreviations, a new flag can never change what an old command line means.
        job = jobs.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(job)
        job.set_defaults(run=module.run)
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            options.run(options)
    except (CubliError, OSError) as error:
        _say("error", error)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _say(kind: str, message: object) -> None:
    print(f"cubli-sym: {kind}: {message}", file=sys.stderr)
