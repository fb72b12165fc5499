"""End a sweep with one table and one figure of all its runs."""

from dataclasses import replace
from pathlib import Path

from pacexp.report.events import write_sweep_events
from pacexp.report.figures import write_figures
from pacexp.report.loading import load
from pacexp.report.page import write_page
from pacexp.report.result import Result
from pacexp.report.terminal import show
from pacexp.store.folder import write_summaries


def report_sweep(folder: Path) -> Result:
    """Print the joint table, and write it and the joint figures into the sweep's folder."""
    joined = load(folder)
    # Each job has printed its own notes.
    own = tuple(f"{name}: " for name in joined.info["runs"])
    show(replace(joined, notes=[note for note in joined.notes if not note.startswith(own)]))
    write_summaries(joined, folder)
    pictures = write_figures(joined, folder / "figures")
    write_sweep_events(joined, pictures, folder)
    write_page(joined, pictures, folder)
    return joined
