import re
import shutil
import subprocess

import pytest


@pytest.fixture
def pdflatex(tmp_path):
    """Compile a document; return its number of pages, once nothing has run off any of them."""
    if shutil.which("pdflatex") is None:
        pytest.skip("pdflatex is not installed")

    def compiled(source):
        (tmp_path / "page.tex").write_text(source, encoding="utf-8")
        command = ["pdflatex", "-interaction=batchmode", "-halt-on-error", "page.tex"]
        status = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120).returncode
        log = (tmp_path / "page.log").read_text(errors="replace")
        assert status == 0, log[-1500:]
        assert not re.findall(r"(?:Overfull|Missing character).*", log)
        return int(re.search(r"\((\d+) pages?", log)[1])

    return compiled
