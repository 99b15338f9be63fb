"""Run the notebooks named, or all of them, and store their outputs without any timing."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

for path in [Path(name) for name in sys.argv[1:]] or sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        cell.metadata = {}
    resources = {"metadata": {"path": path.parent}}
    NotebookClient(notebook, record_timing=False, resources=resources).execute()
    nbformat.write(notebook, path)
