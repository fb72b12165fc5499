"""The loss on which a module is trained: the task's own, a pacexp `Loss`, or one of torch's."""

from collections.abc import Callable

from torch import Tensor

from pacexp._core.errors import InputError
from pacexp.losses import ZERO_ONE, Loss, as_loss
from pacexp.models.adapters import ModuleModel
from pacexp.models.output_kinds import SCORES, module_scores
from pacexp.solvers.adam import mean_loss

TrainingLoss = str | Loss | Callable[[Tensor, Tensor], Tensor] | None


def checked_loss(loss: TrainingLoss, smoothing: float) -> None:
    if loss is None:
        return
    if isinstance(loss, type):
        raise InputError(f"loss must be a function or an instance, such as {loss.__name__}(), not a class")
    if not callable(loss) and as_loss(loss) == ZERO_ONE:
        raise InputError("loss: the 0-1 loss has no gradient to train on")
    if smoothing:
        raise InputError("smoothing belongs to the default loss; with a loss of your own, set it to 0")


def training_loss(
    loss: TrainingLoss, smoothing: float, output: Tensor, y: Tensor, model: ModuleModel
) -> Tensor:
    """Return the mean loss of a module's raw output on one batch."""
    task = model.task
    scores = module_scores(output, len(y), task, model.kind or SCORES)
    if loss is None:
        plain = mean_loss(scores, y, task)
        if not (smoothing and task.classes):
            return plain
        if task.classes > 2:
            uniform = -scores.log_softmax(-1).mean()
        else:
            uniform = (plain + mean_loss(scores, -y, task)) / 2
        return plain + (uniform - plain) * plain.new_full((), smoothing)
    if isinstance(loss, str | Loss):
        # Its declared range matters only where it is measured, and vmap could not check it.
        as_loss(loss).require_task(task)
        values = as_loss(loss).function(scores, y.clone())
    else:
        values = loss(output, _torch_targets(output, y, task.classes))
    if not isinstance(values, Tensor) or (output.requires_grad and not values.requires_grad):
        raise InputError("loss must give a tensor through which gradients reach the module's output")
    return values.mean() if values.ndim else values


def _torch_targets(output: Tensor, y: Tensor, classes: int) -> Tensor:
    """Return y as torch's losses take it: class indices beside rows of logits, else in the output's shape."""
    if classes > 2:
        return y
    if classes and output.numel() == 2 * len(y):
        return (y > 0).long()
    return ((y > 0).to(y.dtype) if classes else y).reshape(output.shape)
