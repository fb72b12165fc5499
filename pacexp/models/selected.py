"""Each trial chooses one model out of several, as SRM does."""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from pacexp.models.base import Model
from pacexp.models.regions import SignChanges


class Selected(Model):
    """Each trial scores with the candidate that its entry of `index` (*batch,) names."""

    index: Tensor

    def __init__(self, candidates: Sequence[Model], index: Tensor) -> None:
        super().__init__()
        self.candidates = nn.ModuleList(candidates)
        self.index = nn.Buffer(index)
        self.shared = tuple(  # type: ignore[misc]
            f"candidates.{place}.{name}" for place, each in enumerate(candidates) for name in each.shared
        )

    @property
    def batch_shape(self) -> torch.Size:
        return self.index.shape

    def forward(self, x: Tensor) -> Tensor:
        scores = self.candidates[0](x).double()
        for place in range(1, len(self.candidates)):
            scores = torch.where(self.index[..., None] == place, self.candidates[place](x).double(), scores)
        return scores


def _pick(tensors: Sequence[Tensor], index: Tensor) -> Tensor:
    return torch.stack(list(tensors))[index, torch.arange(len(index), device=index.device)]


def _same_form(first: Model, other: Model) -> bool:
    try:
        return type(first) is type(other) and not first.shared and first.config() == other.config()
    except NotImplementedError:
        return False


def select(candidates: Sequence[Model], index: Tensor) -> Model:
    """Return the model whose trial t is trial t of candidate index[t].

    Candidates of one form give a model of their own type, whose risk a distribution may know exactly.
    """
    first, *others = candidates
    if not others:
        return first
    on_line = [each for each in candidates if isinstance(each, SignChanges)]
    if len(on_line) == len(candidates):
        most = max(each.cuts.shape[-1] for each in on_line)
        cuts = [pad(each.cuts, (0, most - each.cuts.shape[-1]), value=math.inf) for each in on_line]
        return SignChanges.of(_pick(cuts, index), _pick([each.first for each in on_line], index))
    if not all(_same_form(first, other) for other in others):
        return Selected(candidates, index)
    merged, states = copy.deepcopy(first), [each.state_dict() for each in candidates]
    merged.load_state_dict(
        {name: _pick([each[name] for each in states], index) for name in states[0]}, assign=True
    )
    return merged
