"""The config files on offer, and the help text that lists them."""

from collections.abc import Sequence
from pathlib import Path

from pacexp.errors import InputError

GROUPS = {
    "exp": "Experiments (+exp=)",
    "distribution": "Distributions (distribution=)",
    "learner": "Learners (learner=)",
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
    """conf/ lies inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def options(group: str, folders: Sequence[Path]) -> dict[str, Path]:
    """Each option's file. Hydra would let a built-in file win over a user's without a word."""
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
        lines += [
            "",
            heading,
            *(f"  {name:<{width}}  {_first_comment(path)}" for name, path in files.items()),
        ]
    return "\n".join([*lines, _KEYS])
