"""Nothing that was released may disappear. `pytest tests/released --record` adds what is new to the lists."""

import dataclasses
import doctest
import importlib
import inspect
from pathlib import Path

import pytest
import yaml

import pacexp
import pacexp.protocols
from pacexp.cli.catalogue import GROUPS, built_in_folder, options
from pacexp.facts import VOCABULARY

HERE = Path(__file__).parent
PUBLIC = "bounds classes cli data distributions facts learners losses measures models tasks testing"
MODULES = [pacexp, *(importlib.import_module(f"pacexp.{name}") for name in PUBLIC.split())]
SMALL = yaml.safe_load((HERE / "small_runs.yaml").read_bytes())


@pytest.fixture
def assert_kept(request):
    def check(name, lines):
        path, lines = HERE / f"{name}.txt", set(lines)
        released = set(path.read_text("utf-8").splitlines()) if path.exists() else set()
        if request.config.getoption("record"):
            released |= lines
            path.parent.mkdir(exist_ok=True)
            path.write_text("".join(f"{line}\n" for line in sorted(released)), "utf-8")
        assert released, f"{path.name} is missing: run this test with --record"
        assert sorted(released - lines) == []

    return check


def public_objects():
    return {
        f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__
    }


def arguments(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        place = f" at {position}" if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) else ""
        yield f"{name}({each.name}{place}{'' if each.default is each.empty else ', optional'})"


def ours(value):
    return getattr(value, "__module__", "").startswith("pacexp")


def python_interface():
    objects = public_objects()
    for name, value in objects.items():
        yield name
        if inspect.isroutine(value) or (inspect.isclass(value) and not issubclass(value, BaseException)):
            yield from arguments(name, value)
        if not inspect.isclass(value):
            continue
        fields = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        # What a public base class declares is listed once, under that class.
        bases = [
            base for base in value.__mro__[1:] if not ours(base) or any(base is o for o in objects.values())
        ]
        yield from (f"{name} is a {base.__name__}" for base in bases if ours(base))
        for member in {*dir(value), *fields}:
            private = member.startswith("_") or ":meta private:" in (
                inspect.getdoc(getattr(value, member, None)) or ""
            )
            if not private and not any(hasattr(base, member) for base in bases):
                yield f"{name}.{member}"
                if inspect.isroutine(method := getattr(value, member, None)):
                    yield from arguments(f"{name}.{member}", method)


def test_names_and_arguments_are_kept(assert_kept):
    assert_kept("python", python_interface())


def test_bounds_and_facts_are_kept(assert_kept):
    bounds = [
        f"bound {each.name}: {each.mode}, {each.quantity}, {each.loss}"
        for each in pacexp.bounds.shipped_bounds().values()
    ]
    facts = [f"fact {name}" for name, fact in VOCABULARY.items() if fact.derive is None or ours(fact.derive)]
    assert_kept("theory", bounds + facts)


def test_options_and_config_keys_are_kept(assert_kept):
    lines = list(yaml.safe_load((built_in_folder() / "config.yaml").read_bytes()))
    for group in GROUPS:
        for name, path in options(group, []).items():
            content = yaml.safe_load(path.read_bytes())
            keys = [*content, *(f"studies.{study}" for study in content.get("studies", {}))]
            lines += [f"{group}={name}", *(f"{group}={name}: {key}" for key in keys if key != "defaults")]
    assert_kept("config", lines)


@pytest.mark.draws
@pytest.mark.parametrize("exp", options("exp", []))
def test_every_experiment_runs_and_keeps_its_outputs(exp, run_exp, tmp_path, assert_kept):
    result = run_exp(f"+exp={exp}", *SMALL[exp].split())
    folder = tmp_path / "run0"
    tables = {"trials": result.trials, "summary": result.summary, "audit": result.audit} | result.tables
    files = [path.relative_to(folder) for path in folder.rglob("*.*")]
    assert_kept(
        f"outputs/{exp}",
        [
            *(path.as_posix() for path in files if path.parts[0] != "tensorboard"),
            *(f"{name}: {column}" for name, table in tables.items() for column in table),
            *(f"{name}.json: {key}" for name, document in result.documents.items() for key in document),
        ],
    )
    if exp != "refute":
        assert "violated" not in set(result.audit["verdict"])


@pytest.mark.parametrize("name", public_objects())
def test_every_public_function_and_class_has_an_example(name):
    value = public_objects()[name]
    if callable(value) and not (inspect.isclass(value) and issubclass(value, BaseException)):
        assert doctest.DocTestParser().get_examples(value.__doc__ or "")


def test_the_top_level_offers_every_protocol():
    assert set(pacexp.protocols.__all__) <= set(pacexp.__all__)
