"""The command line turns Hydra's configs into calls, and imports torch only when there is a run to do."""

from pacexp.cli.entry import main

__all__ = ["main"]
