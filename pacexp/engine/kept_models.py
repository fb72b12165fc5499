"""Carry trained models from the chunks that fit them to the run's points, as plain arrays."""

from collections.abc import Sequence

import numpy as np

from pacexp._core.errors import InputError
from pacexp.data.predictor import describe_model, saved_model
from pacexp.models.adapters import TrialModels
from pacexp.models.base import Model
from pacexp.store.models import Arrays, entries, packed, renumbered

#: What the npz format adds to each array.
_ENTRY_BYTES = 300


def _model_entries(model: Model) -> Arrays:
    """Return the entries that save all the trials of a model. This moves the model to the CPU."""
    model = model.cpu()
    # Built-in models that differ in size need no pickle if they are saved one by one.
    if isinstance(model, TrialModels) and all(map(describe_model, model.members)):
        parts = (entries(trial, trial + 1, *saved_model(each)) for trial, each in enumerate(model.members))
        return {name: array for part in parts for name, array in part.items()}
    try:
        return entries(0, model.batch_shape[0], *saved_model(model))
    except InputError as error:
        raise InputError(f"keep_models: {error}") from error


def bytes_per_trial(model: Model) -> int:
    """Estimate the bytes that each further trial takes, from a model of one trial."""
    arrays = _model_entries(model)
    if isinstance(model, TrialModels):
        return sum(each.nbytes + _ENTRY_BYTES for each in arrays.values())
    return sum(each.nbytes for name, each in arrays.items() if not name.endswith("model.json"))


def chunk_arrays(models: Sequence[Model]) -> Arrays:
    """Return the arrays that save one chunk's models, of which there is one for each learner."""
    arrays = {"trials": np.asarray(models[0].batch_shape[0])}
    for position, model in enumerate(models):
        arrays |= {f"{position}/{name}": each for name, each in _model_entries(model).items()}
    return arrays


class KeptModels:
    """Collects the `chunk_arrays` of one job, in the order of its trials, into a file for each learner."""

    def __init__(self) -> None:
        self._trials = 0
        self._entries: dict[int, Arrays] = {}
        self._files: dict[int, tuple[str, bytes]] = {}

    def add(self, chunk: Arrays) -> "KeptModels":
        for name, array in chunk.items():
            position, _, entry = name.partition("/")
            if entry:
                self._entries.setdefault(int(position), {})[renumbered(entry, self._trials)] = array
        self._trials += int(chunk["trials"])
        return self

    def file(self, position: int) -> tuple[str, bytes]:
        """Return the name and the content of one learner's file, once every chunk has been added."""
        if position not in self._files:
            self._files[position] = packed(self._entries.pop(position))
        return self._files[position]
