"""The manual's snippets run and print what it says, its links lead somewhere, and its site is complete."""

import importlib
import importlib.util
import inspect
import json
import re

import pytest

from docs.build_site import MODULES, build
from pacexp.cli import main
from pacexp.cli.catalogue import options
from tests.snippets import PAGES, ROOT, blocks_of, pacexp_commands, run_blocks, shows

# The gallery's commands take minutes at full size; tests/experiments runs each of them small.
WITH_SNIPPETS = [page for page in PAGES if blocks_of(page) and page.name != "gallery.md"]
# A `text` block holds commands that need the reader's own files or machines.
NOT_RUN = [
    arguments
    for page in PAGES
    for _, block in blocks_of(page, "text")
    for arguments in pacexp_commands(block)
    # These two name a folder that only the reader has.
    if not any(word.startswith(("resume=", "--config-dir")) for word in arguments)
]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", WITH_SNIPPETS, ids=name_of)
def test_snippets_run_and_print_what_their_comments_say(page, tmp_path, monkeypatch):
    blocks = blocks_of(page)
    assert any(language != "bash" or list(pacexp_commands(block)) for language, block in blocks)
    run_blocks(blocks, tmp_path, monkeypatch)


def test_a_wrong_output_in_a_comment_fails(tmp_path, monkeypatch):
    assert shows("[0.03061 0.19049]", "[0.031, 0.191]")
    assert not shows("[0.19049 0.03061]", "[0.031, 0.191]")
    assert not shows("171", "170")
    assert not shows("consistent", "violated")
    with pytest.raises(AssertionError, match=r"printed 0\.25"):
        run_blocks([("python", "x = 1\nprint(x / 4)  # 0.27\n")], tmp_path, monkeypatch)


@pytest.mark.parametrize("arguments", NOT_RUN, ids=" ".join)
def test_a_command_that_cannot_run_here_names_real_keys_and_options(arguments):
    first_job = [word.partition(",")[0] for word in arguments if word != "-m"]
    assert main([*(first_job if "-m" in arguments else arguments), "--cfg", "job"]) == 0


def test_the_make_targets_and_scripts_that_the_pages_name_exist():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE)
    assert set(re.findall(r"(?:`|```\w+\n)make ([\w-]+)", text)) <= set(targets)
    assert [
        name for name in re.findall(r"python -m ([\w.]+)", text) if not importlib.util.find_spec(name)
    ] == []
    assert [
        path for path in re.findall(r"python (experiments/\S+\.py)", text) if not (ROOT / path).exists()
    ] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_and_the_sites_menu_list_every_page():
    readme, menu = ((ROOT / name).read_text("utf-8") for name in ["README.md", "mkdocs.yml"])
    pages = [name_of(page) for page in PAGES[1:]]
    assert [page for page in pages if f"({page})" not in readme] == []
    assert [page for page in [*pages, *(f"api/{name}.md" for name in MODULES)] if page not in menu] == []


def test_the_gallery_shows_every_experiment():
    gallery = (ROOT / "docs/gallery.md").read_text("utf-8")
    shown = re.findall(r"^python -m pacexp \+exp=(\w+)$", gallery, re.MULTILINE)
    assert sorted(shown) == sorted(options("exp", []))
    assert set(re.findall(r"\(images/(\w+)-", gallery)) == set(shown)


def test_the_site_has_every_public_name_and_no_private_one_and_needs_no_other_host(tmp_path):
    assert build(tmp_path) == 0
    html = "".join(page.read_text("utf-8") for page in (tmp_path / "site").rglob("*.html"))
    entries = set(re.findall(r'<h\d id="(pacexp[\w.]*)"', html))
    public = {
        f"{module}.{name}": getattr(importlib.import_module(module), name)
        for module in MODULES
        for name in importlib.import_module(module).__all__
    }
    assert set(public) - entries == set()
    assert "pacexp.learners.Learner.fit" in entries
    private = {
        f"{path}.{name}"
        for path, value in public.items()
        if inspect.isclass(value)
        for name in vars(value)
        if ":meta private:" in (inspect.getdoc(getattr(value, name, None)) or "")
    }
    assert private
    assert private & entries == set()
    assert re.findall(r'<(?:script|link|img)[^>]*="(?:https?:)?//[^>]*', html) == []


def test_each_exercise_of_the_notebook_has_a_folded_answer():
    cells = json.loads((ROOT / "experiments/first_hour.ipynb").read_bytes())["cells"]
    exercises = [text for cell in cells if "**Try it.**" in (text := "".join(cell["source"]))]
    assert exercises
    assert [text for text in exercises if "<details><summary>Answer</summary>" not in text] == []
