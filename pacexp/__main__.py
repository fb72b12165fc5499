import gc
import sys
import warnings
from pathlib import Path
from typing import Any

from pacexp.cli import main

_format_with_source = warnings.formatwarning


def _format_warning(message: Warning | str, category: type[Warning], filename: str, *rest: Any) -> str:
    """Show a warning's source line only if it is in the user's code."""
    if Path(filename).is_relative_to(Path(__file__).parent):
        return f"pacexp: warning: {message}\n"
    return _format_with_source(message, category, filename, *rest)


def run() -> int:
    """Run the command line as a process of its own, for `python -m pacexp` and the script `pacexp`."""
    # The script, unlike -m, leaves the current folder off the path, and with it the user's modules.
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    warnings.formatwarning = _format_warning  # type: ignore[assignment]
    # The imports make over half a million objects that live to the end. Python would search them for
    # garbage again and again, and once more at exit, which takes a fifth of a short run.
    gc.set_threshold(1_000_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(run())
