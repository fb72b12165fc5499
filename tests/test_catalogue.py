"""The docs name every option and public class, and the catalogue nothing that is gone."""

import inspect
import re
from pathlib import Path

import yaml

from pacexp import classes, distributions, learners

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "catalogue.md").read_text(encoding="utf-8")
PUBLIC = {
    name: getattr(package, name)
    for package in (classes, distributions, learners)
    for name in package.__all__
    if inspect.isclass(getattr(package, name))
}


def rows():
    """Each table row that describes a class, as the code spans under each heading."""
    for table in re.findall(r"(?:^\|.*\n)+", PAGE, re.MULTILINE):
        headings, _, *body = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines())
        for cells in body:
            row = {
                heading.strip(): re.findall(r"`([^`]+)`", cell)
                for heading, cell in zip(headings, cells, strict=True)
            }
            if "Class" in row:
                yield row


def classes_built_by(path):
    """The names in an option's `_target_` addresses, and in those of the option that it extends."""
    text = path.read_text(encoding="utf-8")
    names = {part for target in re.findall(r"_target_: ([\w.]+)", text) for part in target.split(".")}
    for parent in set(yaml.safe_load(text).get("defaults", [])) - {"_self_"}:
        names |= classes_built_by(path.with_stem(parent))
    return names


def test_each_option_is_listed_beside_its_class():
    listed = {option: row["Class"][0] for row in rows() for option in row.get("Config", [])}
    files = [path for group in ("distribution", "learner") for path in (ROOT / "conf" / group).glob("*.yaml")]
    assert set(listed) == {path.stem for path in files}
    assert [path.stem for path in files if listed[path.stem] not in classes_built_by(path)] == []


def test_each_public_class_is_listed():
    extending = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", PAGE + extending, re.DOTALL))
    assert set(PUBLIC) <= set(re.findall(r"\w+", code))
    assert {row["Class"][0] for row in rows()} <= set(PUBLIC)


def test_a_distributions_first_config_name_is_its_registered_name():
    first = {row["Config"][0]: PUBLIC[row["Class"][0]] for row in rows() if row.get("Config")}
    shipped = {name: cls for name, cls in distributions.registered().items() if cls in PUBLIC.values()}
    assert {
        name: cls for name, cls in first.items() if issubclass(cls, distributions.Distribution)
    } == shipped
