"""Nothing that was released may disappear. `pytest tests/released --record` adds what is new to the lists."""

import dataclasses
import doctest
import importlib
import inspect

import hydra
import pytest
import yaml
from omegaconf import OmegaConf

import pacexp
import pacexp.studies
from pacexp.cli.catalogue import GROUPS, built_in_folder, options
from pacexp.facts import VOCABULARY

PUBLIC = "bounds classes cli data distributions facts learners losses measures models tasks testing"
MODULES = [pacexp, *(importlib.import_module(f"pacexp.{name}") for name in PUBLIC.split())]


def public_objects():
    return {
        f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__
    }


def arguments(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        place = f" at {position}" if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) else ""
        yield f"{name}({each.name}{place}{'' if each.default is each.empty else ', optional'})"


def spelt(default):
    """A default as a caller could give it: a bound or a loss by its name, and any sequence as a list."""
    if isinstance(default, list | tuple | range):
        return f"[{', '.join(map(spelt, default))}]"
    if isinstance(getattr(default, "name", None), str):
        return repr(default.name)
    if inspect.isroutine(default) or inspect.isclass(default):
        return default.__name__
    return repr(default)


def defaults(name, function):
    given = {key: each.default for key, each in inspect.signature(function).parameters.items()}
    for each in dataclasses.fields(function) if dataclasses.is_dataclass(function) else []:
        if each.init and each.default_factory is not dataclasses.MISSING:
            made = each.default_factory()
            given[each.name] = made if dataclasses.is_dataclass(made) else inspect.Parameter.empty
    for key, default in given.items():
        if dataclasses.is_dataclass(default) and not hasattr(default, "name"):
            # Field by field, since it may gain some.
            yield f"{name}({key}={type(default).__name__})"
            for each in dataclasses.fields(default):
                yield f"{name}({key}.{each.name}={spelt(getattr(default, each.name))})"
        elif default is not inspect.Parameter.empty:
            yield f"{name}({key}={spelt(default)})"


def ours(value):
    return getattr(value, "__module__", "").startswith("pacexp")


def python_interface(describe):
    objects = public_objects()
    for name, value in objects.items():
        yield name
        if inspect.isroutine(value) or (inspect.isclass(value) and not issubclass(value, BaseException)):
            yield from describe(name, value)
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
                    yield from describe(f"{name}.{member}", method)


def test_names_and_arguments_are_kept(assert_kept):
    assert_kept("python", python_interface(arguments))


def test_defaults_are_kept(assert_kept):
    assert_kept("defaults", [line for line in python_interface(defaults) if "=" in line])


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


def config_values(key, value):
    if isinstance(value, dict) and value:
        for name, each in value.items():
            if name != "figures":
                yield from config_values(f"{key}.{name}".lstrip("."), each)
    elif isinstance(value, list) and value and key.rpartition(".")[2] in ("bounds", "record"):
        yield from (f"{key} has {each}" for each in value)
    else:
        yield f"{key} = {value!r}"


def test_config_values_are_kept(assert_kept):
    def composed(*overrides):
        return set(config_values("", OmegaConf.to_container(hydra.compose("config", list(overrides)))))

    with hydra.initialize_config_dir(str(built_in_folder()), version_base="1.3"):
        lines = list(composed())
        for exp in options("exp", []):
            lines += [f"exp={exp}: {line}" for line in composed(f"+exp={exp}")]
    lines += config_values("hydra", yaml.safe_load((built_in_folder() / "config.yaml").read_bytes())["hydra"])
    for group in ("distribution", "learner"):
        for name, path in options(group, []).items():
            values = config_values("", yaml.safe_load(path.read_bytes()))
            lines += [f"{group}={name}: {line}" for line in values]
    assert_kept("config_values", lines)


@pytest.mark.parametrize("name", public_objects())
def test_every_public_function_and_class_has_an_example(name):
    value = public_objects()[name]
    if callable(value) and not (inspect.isclass(value) and issubclass(value, BaseException)):
        assert doctest.DocTestParser().get_examples(value.__doc__ or "")
