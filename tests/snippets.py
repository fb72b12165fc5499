"""Find and run the code blocks of a Markdown page."""

import io
import re
import shlex
import sys
import types
from pathlib import Path

from pacexp.cli import main
from pacexp.distributions import registered

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_NUMBER = r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"


def blocks_of(page, languages="python|py|yaml|bash"):
    """Return the language and the code of each block in one of the languages."""
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def pacexp_commands(block):
    """Yield the arguments of each line that runs pacexp."""
    for line in block.replace("\\\n", " ").splitlines():
        if command := re.match(r"(?:python -m )?pacexp( .*|$)", line):
            yield shlex.split(command[1], comments=True)


def shows(output, comment):
    """Return whether the output has the comment's words and numbers, in order and to the digits given.

    Words of one or two letters are prose, as in `violated at m = 1024`.
    """
    words = iter(re.findall(r"[^\W\d]{3,}", output))
    numbers = map(float, re.findall(_NUMBER, output))

    def occurs(number):
        decimals = len(number.partition(".")[2])
        # A bound is rounded up, and any other number to the nearest.
        unit = 10.0**-decimals if decimals and "e" not in number else 0
        return any(-unit <= each - float(number) <= unit / 2 for each in numbers)

    return all(word in words for word in re.findall(r"[^\W\d]{3,}", comment)) and all(
        occurs(number) for number in re.findall(_NUMBER, comment)
    )


def _checking_print(block):
    """Return a `print` for the block, which compares its output with the comment on the calling line."""

    def checked(*values, **options):
        print(*values, **options, file=(output := io.StringIO()))
        line = block.splitlines()[sys._getframe(1).f_lineno - 1]
        assert shows(output.getvalue(), line.partition("  # ")[2]), f"{line}\nprinted {output.getvalue()}"

    return checked


def run_blocks(blocks, folder, monkeypatch, check_output=True):
    """Run the blocks in order in `folder`, as one script. One that begins `# PATH` is saved as that file."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [str(folder), *sys.path])
    monkeypatch.setattr("pacexp.distributions.registry._REGISTRY", registered())
    (folder / "experiments").symlink_to(ROOT / "experiments")
    script = types.ModuleType("snippets")
    monkeypatch.setitem(sys.modules, script.__name__, script)
    before = set(sys.modules)
    try:
        _run(blocks, script, check_output)
    finally:
        # The reader's modules must be imported again to register their distributions in another test.
        for name in set(sys.modules) - before:
            file = Path(getattr(sys.modules[name], "__file__", None) or "/")
            if file.is_relative_to(folder) or file.is_relative_to(ROOT / "experiments"):
                del sys.modules[name]


def _run(blocks, script, check_output):
    for language, block in blocks:
        if file := re.match(r"# ([\w/]+\.(?:py|yaml))\n", block):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(block, "utf-8")
        elif language == "bash":
            for arguments in pacexp_commands(block):
                limit = ["time_budget=5"] if "+exp=refute" in arguments else []
                assert main(arguments + limit) == 0, arguments
        elif language != "yaml":
            script.print = _checking_print(block) if check_output else print
            exec(compile(block, "snippet", "exec"), script.__dict__)
