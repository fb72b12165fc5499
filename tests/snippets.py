"""Find and run the code blocks of a Markdown page."""

import re
import shlex
import sys
import types
from pathlib import Path

from pacexp.cli import main

ROOT = Path(__file__).resolve().parents[1]


def blocks_of(page):
    """Return the language and the code of each Python or bash block."""
    return re.findall(r"^```(python|bash)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def _commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        limit = ["time_budget=5"] if "+exp=refute" in words else []
        if words[1:3] == ["-m", "pacexp"]:
            yield words[3:] + limit
        elif words[:1] == ["pacexp"]:
            yield words[1:] + limit
        elif words[:1] == ["make"]:
            assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text("utf-8"), line


def run_blocks(blocks, folder, monkeypatch):
    """Run the blocks in order in `folder`, as one script."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (folder / "experiments").symlink_to(ROOT / "experiments")
    script = types.ModuleType("snippets")
    monkeypatch.setitem(sys.modules, script.__name__, script)
    for language, block in blocks:
        if language == "python":
            exec(compile(block, "snippet", "exec"), script.__dict__)
        else:
            for arguments in _commands(block):
                assert main(arguments) == 0, arguments
