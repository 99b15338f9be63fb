"""What is public stays: its names, its signatures and the command line.

After adding to it on purpose, run this file to write the snapshot again.
"""

import dataclasses
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import sympy as sp

from cubli_sym._cli.main import parser

SNAPSHOT = Path(__file__).with_name("public_surface.txt")
MODULES = ["", ".ansatz", ".cubli", ".linear", ".multibody", ".special"]


def exported():
    for suffix in MODULES:
        module = importlib.import_module(f"cubli_sym{suffix}")
        for name in sorted(module.__all__):
            yield f"cubli_sym{suffix}.{name}", getattr(module, name)


def members(thing):
    if not inspect.isclass(thing) or issubclass(thing, Exception | sp.Basic):
        return {}
    own = [base for base in thing.__mro__ if base.__module__.startswith("cubli_sym")]
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    names = {*(name for base in own for name in vars(base)), *(field.name for field in fields)}
    public = sorted(name for name in names if not name.startswith("_"))
    return {name: getattr(thing, name, None) for name in public}


def signature(thing):
    if inspect.isclass(thing) and issubclass(thing, Exception | sp.Basic):
        return ""
    if not callable(thing) or isinstance(thing, sp.Basic):
        return ""
    whole = inspect.signature(thing)
    public = (x for x in whole.parameters.values() if x.name != "self" and x.name[0] != "_")
    bare = [x.replace(annotation=x.empty) for x in public]
    return str(whole.replace(parameters=bare, return_annotation=whole.empty))


def surface():
    for name, thing in exported():
        yield name + signature(thing)
        yield from (f"{name}.{x}{signature(member)}" for x, member in members(thing).items())
    commands = next(x for x in parser()._actions if x.choices).choices
    for command, job in commands.items():
        for action in job._actions:
            yield f"cubli-sym {command} {' '.join(action.option_strings) or action.dest}"


def test_the_surface_is_the_snapshot():
    assert list(surface()) == SNAPSHOT.read_text().splitlines()


@pytest.mark.parametrize(("name", "thing"), list(exported()), ids=[x for x, _ in exported()])
def test_everything_public_is_documented(name, thing):
    manual = (Path(__file__).parent.parent / "docs" / "api.md").read_text("utf-8")
    callables = {x: m for x, m in members(thing).items() if inspect.isroutine(m)}
    assert [x for x, member in callables.items() if not inspect.getdoc(member)] == []
    assert [x for x in (name.rpartition(".")[2], *members(thing)) if x not in manual] == []


def test_stating_and_deriving_load_neither_numba_nor_matplotlib():
    script = (
        "import sys; from cubli_sym import *;"
        "from cubli_sym import ansatz, cubli, linear, multibody;"
        "System(\"q'' = u\", inputs='u').invert(Trajectory({'q': 't^3'}, duration=1)).latex();"
        "print(sorted({'numba', 'llvmlite', 'matplotlib'} & set(sys.modules)))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "[]"


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n")
