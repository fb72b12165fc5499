"""Every public function and class shows its use in its docstring."""

import doctest
import importlib
import inspect

import pytest

PACKAGES = "bounds classes cli data distributions facts learners losses measures models tasks testing"


@pytest.mark.parametrize("name", ["pacexp", *(f"pacexp.{package}" for package in PACKAGES.split())])
def test_every_public_function_and_class_has_an_example(name):
    module = importlib.import_module(name)
    public = {each: getattr(module, each) for each in module.__all__}
    lacking = [
        each
        for each, value in public.items()
        if callable(value)
        and not (inspect.isclass(value) and issubclass(value, BaseException))
        and not doctest.DocTestParser().get_examples(value.__doc__ or "")
    ]
    assert lacking == []
