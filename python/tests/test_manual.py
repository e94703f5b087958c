"""The manual's walk-throughs, run as they are written.

In a `console` block, a line that starts with `$ ` is a command, and the lines up to the next are what it prints on both
streams. A line of `...` stands for any lines. A command must succeed, unless it ends in `# exits with N`. A `pycon`
block is a doctest, which runs after the page's commands and in their folder.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def matches(shown, printed):
    pattern = "".join(r"(?:.*\n)*?" if line == "...\n" else re.escape(line) for line in shown.splitlines(keepends=True))
    return re.fullmatch(pattern, printed) is not None


@pytest.mark.parametrize("page", ["docs/reading.md", "docs/porting.md", "docs/scoring.md"])
def test_a_walk_through_does_what_it_shows(page, examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    assert "CUDA_HOME" in os.environ, "run scripts/test-python, or source scripts/tools.sh"
    folders = [Path(sys.executable).parent, Path(os.environ["CUDA_HOME"], "bin"), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    # The tests' ROCm has no headers for the host, so g++ finds a stand-in.
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(ROOT / "crates/reloom-cli/tests/commands/package"))

    assert not blocks(page, "(?:sh|bash|python)"), "such a block would not be run"
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)
    assert steps
    for line, shown in steps:
        shell = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(shell, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        status = re.search(r"# exits with (\d+)$", line)
        assert done.returncode == (int(status[1]) if status else 0), f"$ {line}\n{done.stdout}"
        assert matches(shown, done.stdout), f"$ {line}\n{done.stdout}"

    session = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page, page, 0)
    assert doctest.DocTestRunner(verbose=False).run(session).failed == 0


def test_the_readme_shows_what_its_first_command_gives(examples, command):
    (shown,) = blocks("README.md", "cuda")
    assert shown in command("decompile", examples / "matmul.ptx")[0]
