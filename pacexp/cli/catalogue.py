"""Find the config files on offer, and list them in the help text."""

from collections.abc import Sequence
from pathlib import Path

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
    "Networks": "network network_size random_labels deep",
    "Your own questions": "refute certify sample_size",
}

_USAGE = """\
pacexp trains on thousands of independent samples, and tests the theory's bounds against the risks.

  python -m pacexp +exp=svm
  python -m pacexp +exp=svm learner.lam=0.1 distribution.dim=20 sizes=[64,1024] trials=5000
  python -m pacexp +exp=svm -m learner=logistic,soft_svm      one run for each value
  python -m pacexp +exp=svm --cfg job                         show the config, and stop
"""
_KEYS = """
Keys: sizes, trials, seed, delta, bounds, sweep, test_size, data, target, learner.*, distribution.*,
      device (auto, cpu, cuda), workers, scheduler, resume, hydra.run.dir.
Your own exp, learner and distribution files: --config-dir FOLDER. Hydra's flags: --hydra-help."""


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


def _first_comment(path: Path) -> str:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return next((line[1:].strip() for line in lines if line.startswith("#") and "@package" not in line), "")


def help_text(folders: Sequence[Path]) -> str:
    lines = [_USAGE.rstrip()]
    for group, heading in GROUPS.items():
        files = options(group, folders)
        width = max(map(len, files), default=0)
        topics = TOPICS if group == "exp" else {}
        sections = {f"{topic} (+exp=)": names.split() for topic, names in topics.items()}
        sections[heading] = [name for name in files if not any(name in own for own in sections.values())]
        for title, names in sections.items():
            rows = [f"  {name:<{width}}  {_first_comment(files[name])}" for name in names if name in files]
            lines += ["", title, *rows] if rows else []
    return "\n".join([*lines, _KEYS])
