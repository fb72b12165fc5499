"""Build the manual and the API reference as a web site in build/site: python docs/build_site.py

The pages link to each other by their places in the checkout, so they are copied to build/pages with that
layout. The reference gets a page for each public module, which mkdocstrings fills from the docstrings.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import griffe

import pacexp

ROOT = Path(__file__).resolve().parents[1]
MODULES = ["pacexp", *(f"pacexp.{name}" for name in (*pacexp._PUBLIC_MODULES, "cli"))]


class PlainDocstrings(griffe.Extension):
    """Hide the members that are marked `:meta private:`, and turn the plain docstrings into Markdown."""

    def __init__(self):
        self.hidden = {}

    def on_class(self, *, cls, **_):
        # An override is as private as the method that it replaces, which may already have been removed.
        for owner in [cls, *cls.mro()]:
            self.hidden.setdefault(owner.path, marked_private(owner))
            for name in self.hidden[owner.path]:
                cls.members.pop(name, None)

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)


def marked_private(cls: griffe.Class) -> list[str]:
    documented = [each for each in cls.members.values() if not each.is_alias and each.docstring]
    return [each.name for each in documented if ":meta private:" in each.docstring.value]


def as_markdown(docstring: str) -> str:
    """Fence the doctests, and escape the signs of formulas that Markdown would take for links or emphasis."""

    def replace(found: re.Match) -> str:
        doctest, code, sign = found.groups()
        return f"\n```pycon\n{doctest}\n```" if doctest else code or f"&#{ord(sign)};"

    return re.sub(r"^(>>> .*(?:\n.+)*)|(`[^`]+`)|([\[*<_])", replace, docstring, flags=re.MULTILINE)


def without_source_links(page: Path) -> str:
    """Return the page's text with each link to a source file, which the site lacks, as that file's path."""

    def replace(link: re.Match) -> str:
        target = (page.parent / link[2]).resolve()
        if target.suffix in {".md", ".png"} or not target.exists():
            return link[0]
        path = target.relative_to(ROOT).as_posix()
        return f"`{path}`" if path.endswith(link[1].strip("`/")) else f"{link[1]} (`{path}`)"

    return re.sub(r"\[([^]]+)\]\(([^)#\s]+)\)", replace, page.read_text("utf-8"))


def build(folder: Path) -> int:
    """Write the site to `folder`/site, and return the exit status, which is not 0 if a link is broken."""
    pages = folder / "pages"
    shutil.rmtree(pages, ignore_errors=True)
    shutil.copytree(ROOT / "docs/images", pages / "docs/images")
    shutil.copy(ROOT / "docs/site.css", pages)
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]:
        copy = pages / page.relative_to(ROOT)
        copy.parent.mkdir(exist_ok=True, parents=True)
        copy.write_text(without_source_links(page), "utf-8")
    (pages / "api").mkdir()
    for module in MODULES:
        (pages / f"api/{module}.md").write_text(f"::: {module}\n", "utf-8")
    # Zensical reads only what lies below its configuration file.
    shutil.copy(ROOT / "mkdocs.yml", folder)
    command = ["-m", "zensical", "build", "--strict", "--clean", "--config-file", folder / "mkdocs.yml"]
    return subprocess.run([sys.executable, *command], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(build(ROOT / "build"))
