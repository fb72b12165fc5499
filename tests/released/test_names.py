"""A program that follows the released user docs keeps working."""

import dataclasses
import inspect
import pkgutil
from pathlib import Path

import hydra
import pytest
import yaml

from pacexp.bounds import shipped_bounds
from pacexp.cli.catalogue import built_in_folder, options
from pacexp.facts import VOCABULARY
from tests.snippets import PAGES, blocks_of, run_blocks

HERE = Path(__file__).parent
SHOWN = yaml.safe_load((HERE / "names.yaml").read_bytes())


def faults_of(name, signature):
    """Yield what a caller who follows the docs would miss."""
    owner, _, member = f"pacexp.{name}".rpartition(".")
    owner = pkgutil.resolve_name(owner)
    fields = [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
    if not hasattr(owner, member) and member not in fields:
        yield f"{name} is gone"
    elif signature:
        leading, _, keywords = (part.split() for part in signature.partition("*"))
        parameters = inspect.signature(getattr(owner, member)).parameters
        if [each for each in parameters if each != "self"][: len(leading)] != leading:
            yield f"{name} no longer begins with {leading}"
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            yield from (f"{name} has lost {keyword}=" for keyword in keywords if keyword not in parameters)


def test_python_names_and_keywords_are_kept():
    assert [fault for entry in SHOWN["python"].items() for fault in faults_of(*entry)] == []


def test_bounds_facts_and_experiments_are_kept():
    assert set(SHOWN["bounds"].split()) - set(shipped_bounds()) == set()
    assert set(SHOWN["facts"].split()) - set(VOCABULARY) == set()
    assert set(SHOWN["experiments"].split()) - set(options("exp", [])) == set()


def test_options_and_their_keys_are_kept():
    with hydra.initialize_config_dir(str(built_in_folder()), version_base="1.3"):
        assert set(SHOWN["config_keys"].split()) - set(hydra.compose("config")) == set()
        for option, keys in SHOWN["options"].items():
            group, name = option.split("=")
            assert set(keys.split()) - set(hydra.compose(f"{group}/{name}")[group].keys()) == set(), option


@pytest.mark.parametrize(
    "page", sorted(HERE.glob("snippets/*/*.md")), ids=lambda page: f"{page.parent.name}/{page.name}"
)
def test_released_snippets_run(page, tmp_path, monkeypatch):
    current = [block for each in PAGES for block in blocks_of(each)]
    released = blocks_of(page)
    gone = [position for position, block in enumerate(released) if block not in current]
    if not gone:
        pytest.skip("today's docs have the same snippets, and test_docs.py runs them")
    # A snippet may need the earlier ones of its page. Its numbers may change between releases.
    run_blocks(released[: gone[-1] + 1], tmp_path, monkeypatch, check_output=False)
