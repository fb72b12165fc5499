"""Find the config files and the registered distributions on offer, and list them in the help text."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

from pacexp._core.errors import InputError

GROUPS = {
    "exp": "Other experiments (+exp=)",
    "distribution": "Distributions (distribution=)",
    "learner": "Learners (learner=)",
}

#: The shipped experiments, in the order of docs/gallery.md.
TOPICS = {
    "Where error comes from": "overfitting bayes knn knn_consistency approximation bias_variance "
    "double_descent",
    "Learnability": "finite uniform_convergence no_free_lunch shattering sample_complexity rademacher "
    "srm occam memorize",
    "Linear rules and SVMs": "perceptron linear hard_svm svm descent svm_lambda svm_tuned kernel_svm",
    "Networks": "network network_size generalization_measures random_labels deep",
    "Your own questions": "refute certify sample_size",
}

_USAGE = """\
pacexp measures a learner's risk on many independent samples, and tests the theory's bounds against it.
It also certifies the error rate of a model that is trained on your own data.

  pacexp +exp=svm                             risks and bounds as the sample grows, with figures
  pacexp +exp=certify data=FILE target=NAME   a bound on a classifier's error rate on new rows
  pacexp +exp=sample_size                     the number of examples that a learner needs
  pacexp +exp=refute bound=FILE.py:NAME       a search for a counterexample to your own bound

Each run prints its result, and saves its tables, figures and a report in a folder under outputs/.
`python -m pacexp` is the same command. Change any setting with key=value:

  pacexp +exp=svm learner.lam=0.1 distribution.dim=20 sizes=[64,1024] trials=5000
  pacexp +exp=svm -m learner=logistic,soft_svm    one run for each value
  pacexp +exp=svm --cfg job                       show the settings, and stop
"""
_KEYS = """
Keys: sizes, trials, seed, delta, bounds, sweep, test_size, data, target, learner.*, distribution.*,
      keep_models, device (auto, cpu, cuda), workers, scheduler, resume, hydra.run.dir.
Your own exp, learner and distribution files, and modules with @register: --config-dir FOLDER.
Hydra's flags: --hydra-help."""


def built_in_folder() -> Path:
    """Return conf/, which lies inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def options(group: str, folders: Sequence[Path]) -> dict[str, Path]:
    """Return each option's file. A name that occurs twice is refused, since Hydra would hide the user's."""
    found: dict[str, Path] = {}
    for folder in dict.fromkeys([built_in_folder(), *folders]):
        for path in sorted((folder / group).rglob("*.yaml")):
            name = path.relative_to(folder / group).with_suffix("").as_posix()
            if found.setdefault(name, path) != path:
                raise InputError(f"{path} has the name of a built-in {group}, which would hide it: rename it")
    return found


class Registered(NamedTuple):
    """Holds a class's address, as file.py:name, and the first line of its docstring."""

    address: str
    summary: str


def registered_in(folders: Sequence[Path]) -> dict[str, Registered]:
    """Return the classes under `@register("NAME")` in the folders' modules, unless a YAML file has the name.

    The modules are read and not run, since one may be a script, and importing torch would slow down --help.
    """
    found: dict[str, Registered] = {}
    files = options("distribution", folders).keys() - options("distribution", []).keys()
    for path in sorted(
        path for each in folders for pattern in ("*.py", "*/*.py") for path in each.glob(pattern)
    ):
        for name, node in _registered_classes(path.read_bytes()):
            own = Registered(f"{path}:{node.name}", (ast.get_docstring(node) or "").partition("\n")[0])
            if name not in files and found.setdefault(name, own) != own:
                raise InputError(f"{own.address} and {found[name].address} are both registered as {name!r}")
    return found


def _registered_classes(source: bytes) -> Iterator[tuple[str, ast.ClassDef]]:
    # Other libraries have a `register` too, and a module that the run does not use may be half written.
    with suppress(SyntaxError, ValueError):
        for node in ast.parse(source).body if b"pacexp" in source and b"register" in source else ():
            for decorator in node.decorator_list if isinstance(node, ast.ClassDef) else ():
                if call := re.fullmatch(
                    r"([\w.]*distributions\.)?register\((name=)?'(.+)'\)", ast.unparse(decorator)
                ):
                    yield call[3], cast(ast.ClassDef, node)


def _first_comment(path: Path) -> str:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return next((line[1:].strip() for line in lines if line.startswith("#") and "@package" not in line), "")


def help_text(folders: Sequence[Path]) -> str:
    lines = [_USAGE.rstrip()]
    for group, heading in GROUPS.items():
        files = {name: _first_comment(path) for name, path in options(group, folders).items()}
        if group == "distribution":
            files = files | {name: each.summary for name, each in registered_in(folders).items()}
        width = max(map(len, files), default=0)
        topics = TOPICS if group == "exp" else {}
        sections = {f"{topic} (+exp=)": names.split() for topic, names in topics.items()}
        sections[heading] = [name for name in files if not any(name in own for own in sections.values())]
        for title, names in sections.items():
            rows = [f"  {name:<{width}}  {files[name]}" for name in names if name in files]
            lines += ["", title, *rows] if rows else []
    return "\n".join([*lines, _KEYS])
