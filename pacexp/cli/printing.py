"""Describe a failure in one line, and print where the results are."""

import shutil
import sys
from pathlib import Path

import oslex
import yaml
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from pacexp._core.errors import InputError
from pacexp.store.names import is_sweep

#: The exceptions that mean bad input.
REFUSALS = (InputError, HydraException, OmegaConfBaseException, yaml.YAMLError)


class Stopped(OSError):
    """Raised when a run stops because it lacks memory or disk space, or has lost a worker."""


def one_line(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return str(error) or "interrupted"
    if isinstance(error, OSError):
        return f"{error.strerror}: {error.filename}" if error.filename else str(error)
    if not isinstance(error, REFUSALS):
        return f"{type(error).__name__}: {error}"
    text = str(error).split("\n\nConfig search path")[0].strip() or repr(error.__cause__)
    return " ".join(line.strip() for line in text.splitlines() if line.strip())


def shortened(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def print_where(heading: str, folder: Path) -> None:
    # `make run` uses an environment that is not on the user's PATH.
    ours = shutil.which("tensorboard", path=Path(sys.executable).parent)
    program = shortened(Path(ours)) if ours and ours != shutil.which("tensorboard") else "tensorboard"
    # A sweep's jobs keep their own events.
    logs = folder if is_sweep(folder) else folder / "tensorboard"
    print(f"\n{heading + ':':<12} {folder}")
    if (folder / "report.html").exists():
        print(f"Report:      {folder / 'report.html'}")
    print(f"TensorBoard: {oslex.join([str(program), '--logdir', str(logs)])}")
    print("             then open http://localhost:6006/?smoothing=0#pacexp")
