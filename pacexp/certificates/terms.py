"""What a front asks of an assessment: at which δ, under which loss, and which bounds."""

from dataclasses import dataclass, replace

from pacexp._core.errors import InputError, require_choice, require_delta
from pacexp.bounds.budget import Budget
from pacexp.bounds.declaration import Bounds, select_bounds
from pacexp.losses import Loss, as_loss
from pacexp.tasks import Task


@dataclass(frozen=True)
class Terms:
    """The held-out bound spends `held_out_budget`, and each other kind of claim spends `budget`.

    If `shared`, the training-set bounds share their budget, so that the least of them holds. Otherwise each
    spends all of it, and holds by itself.
    """

    budget: Budget
    held_out_budget: Budget
    loss: Loss
    bounds: Bounds = ()
    by_class: bool = False
    shared: bool = True

    @classmethod
    def of(cls, delta: float, loss: str | Loss, by_class: bool, bounds: Bounds = ()) -> "Terms":
        """Check the arguments of a certificate, before any training."""
        require_choice("by_class", by_class, [False, True])
        select_bounds(bounds)
        if not (loss := as_loss(loss)).bounded:
            raise InputError(
                f"loss: no sample bounds the mean of the {loss.name} loss, whose range is not finite. Clip "
                'it, as in Loss("clipped", lambda score, y: (score - y).abs().clamp(max=1), range=(0, 1))'
            )
        budget = Budget(require_delta(delta))
        return cls(budget, budget, loss, bounds, by_class)

    def at(self, delta: float) -> "Terms":
        """Return the same terms with both budgets set to this δ."""
        return replace(self, budget=Budget(delta), held_out_budget=Budget(delta))

    def require_task(self, task: Task) -> None:
        self.loss.require_task(task)
        if self.by_class and not task.classes:
            raise InputError("by_class needs classes, and this is a regression")
