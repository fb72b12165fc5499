import shlex
import sys

import pytest

from pacexp._core.shell import shell_command


def test_a_posix_shell_gets_the_words_back(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    words = ["python", "resume=my runs/it's", "sizes=[8]", "a=$HOME"]
    assert shlex.split(shell_command(words)) == words
    assert "'sizes=[8]'" in shell_command(words)


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        (r"resume=outputs\2026-01-05\10-00", r"resume=outputs\2026-01-05\10-00"),
        (r"resume=C:\My runs\a", r'"resume=C:\My runs\a"'),
        ("sweep={lam:[1,2]}", '"sweep={lam:[1,2]}"'),
        ("R&D", '"R&D"'),
        ("My runs\\", r'"My runs\\"'),
        ('5" nails', '"5"" nails"'),
        ("", '""'),
    ],
)
def test_windows_gets_double_quotes_and_only_where_needed(word, typed, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell_command(["python", word]) == f"python {typed}"
