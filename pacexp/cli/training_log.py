"""Chart a long training for TensorBoard, and keep its checkpoints for `resume=`."""

import hashlib
import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pacexp._core.monitor import Monitor, State
from pacexp.learners.factory import one_line
from pacexp.store.data import folder_name

SECONDS_BETWEEN_CHECKPOINTS = 10.0
_POINTS_A_STAGE = 100


def _key(identity: tuple[Any, ...]) -> str:
    """Hash the learner, the seed and the examples, so that a checkpoint serves only the same training."""
    digest = hashlib.blake2b(digest_size=8)
    for part in identity:
        digest.update(
            part.cpu().contiguous().numpy().data if isinstance(part, Tensor) else one_line(part).encode()
        )
    return f"training-{digest.hexdigest()}"


class TrainingLog(Monitor):
    """Keeps each stage's state as a chunk of the run, and charts the stage in the run's folder."""

    folder: Path
    _stages = 0

    def begin_stage(self, stage: str, total: int, identity: tuple[Any, ...]) -> State | None:
        self._stages += 1
        self._stage, self._total, self._key = stage, total, _key(identity)
        self._run = folder_name(f"{self._stages} {identity[0].label}, {stage}")
        self._values: dict[str, list[float]] = {}
        self._kept_at = time.monotonic()
        if not self.kept(self._key):
            return None
        saved = self.recall(self._key, 0, 1)["state"].tobytes()
        return torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)

    def advance_stage(self, done: int, state: Callable[[], State], **measured: Any) -> None:
        for name, value in measured.items():
            self._values.setdefault(name, []).append(float(value))
        if done == self._total or done % max(1, self._total // _POINTS_A_STAGE) == 0:
            self.advance(0, f"{self._run.partition(' ')[2]}: {done:,} of {self._total:,}")
            self._chart(done)
        if done == self._total or time.monotonic() - self._kept_at >= SECONDS_BETWEEN_CHECKPOINTS:
            buffer = io.BytesIO()
            torch.save(state(), buffer)
            self.keep(self._key, 0, 1, {"state": np.frombuffer(buffer.getvalue(), np.uint8)})
            self._kept_at = time.monotonic()

    def _chart(self, done: int) -> None:
        """Add a point with the means of what was measured since the last one."""
        from pacexp.report.events import Value, append_events, card_group  # TensorBoard is slow to load.

        values, self._values = self._values, {}
        group = card_group(self.folder)
        tags = {name: f"{group}/{self._stage}: {name.replace('_', ' ')}" for name in values}
        points = [(done, Value(tag=tags[name], simple_value=np.mean(each))) for name, each in values.items()]
        append_events(
            self.folder / "tensorboard/training" / self._run / "events.out.tfevents.training", points
        )
