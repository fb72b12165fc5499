"""The manual's snippets and commands run, and its links lead somewhere."""

import re

import pytest

from pacexp.cli.catalogue import options
from tests.snippets import ROOT, blocks_of, run_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The gallery's commands take minutes at full size; tests/experiments runs each of them small.
RUN = [page for page in PAGES if page.name != "gallery.md"]


@pytest.mark.parametrize("page", RUN, ids=lambda page: page.name)
def test_snippets_and_commands_run(page, tmp_path, monkeypatch):
    run_blocks(blocks_of(page), tmp_path, monkeypatch)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_gallery_shows_every_experiment():
    gallery = (ROOT / "docs/gallery.md").read_text("utf-8")
    shown = re.findall(r"^python -m pacexp \+exp=(\w+)$", gallery, re.MULTILINE)
    assert sorted(shown) == sorted(options("exp", []))
    assert set(re.findall(r"\(images/(\w+)-", gallery)) == set(shown)
