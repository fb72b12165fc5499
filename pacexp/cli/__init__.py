"""The command line: Hydra wiring only. It imports torch only once there is a run to do."""

from pacexp.cli.entry import main

__all__ = ["main"]
