"""Build a module from a user's factory, and find the shape in which it takes its inputs."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pacexp._core.errors import InputError
from pacexp.learners.fresh_weights import without_reused_weights


def one_line(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", " ".join(repr(value).split()))


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in module.parameters() if weight.requires_grad]


def required_arguments(factory: Callable[..., Any]) -> int:
    if isinstance(factory, nn.Module):
        return 0
    parameters = inspect.signature(factory).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def build(
    factory: Callable[..., nn.Module], x: Tensor, outputs: int, shape: tuple[int, ...]
) -> tuple[nn.Module, tuple[int, ...]]:
    """A new module on the device of the flat inputs x, and its layout. The caller seeds the generators."""
    module, again = (_called(factory, x.shape[-1], outputs, shape) for _ in range(2))
    if not isinstance(module, nn.Module) or not trainable(module):
        raise InputError(f"factory must return an nn.Module with weights to train, not {one_line(module)}")
    module = without_reused_weights(module, again).cpu().eval()
    layout = _layout(module, x[:2].to("cpu", next(module.parameters()).dtype), shape)
    for layer in module.modules():
        # As a buffer, a plain tensor is stacked with the weights, and moves and is saved with them.
        for name in [name for name, value in vars(layer).items() if type(value) is Tensor]:
            layer.register_buffer(name, vars(layer).pop(name))
    return module.to(x.device), layout


def _called(factory: Callable[..., nn.Module], dim: int, outputs: int, shape: tuple[int, ...]) -> nn.Module:
    if isinstance(factory, nn.Module):
        return factory
    required = required_arguments(factory)
    wants_shape = shape and "input_shape" in list(inspect.signature(factory).parameters)[required:]
    return factory(*(dim, outputs)[:required], **({"input_shape": shape} if wants_shape else {}))


@torch.no_grad()
def _layout(module: nn.Module, x: Tensor, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The first that it accepts of: a grey image with a channel axis, the inputs' own shape, and flat."""
    grey = len(shape) == 2 and any(isinstance(layer, nn.Conv2d) for layer in module.modules())
    layouts = [each for each in ((1, *shape) if grey else (), shape, (x.shape[-1],)) if each]
    errors: list[Exception] = []
    for layout in layouts:
        try:
            # This pass also gives lazy layers their weights, drawn on the CPU whatever the device.
            output = module(x.reshape(-1, *layout).clone())
        except (RuntimeError, ValueError) as error:
            errors.append(error)
        else:
            if getattr(output, "ndim", 0) <= 2 or not shape:
                return layout
            errors.append(ValueError(f"it gives shape {tuple(output.shape)}, and not a row of scores each"))
    sizes = ", ".join(map(str, layouts[0]))
    raise InputError(f"factory: the module fails on inputs (n, {sizes}): {errors[0]}") from errors[0]


@torch.no_grad()
def activation_count(module: nn.Module, layout: tuple[int, ...]) -> int:
    """About how many numbers its layers give out for one example, all of which a training step keeps."""
    counts = [0]

    def count(layer: nn.Module, inputs: Any, output: Any) -> None:
        counts.append(output.numel() // 2 if isinstance(output, Tensor) else 0)

    leaves = [
        layer for layer in module.modules() if not isinstance(layer, nn.Sequential | torch.jit.ScriptModule)
    ]
    hooks = [layer.register_forward_hook(count) for layer in leaves]
    try:
        module(next(module.parameters()).new_zeros(2, *layout))
    finally:
        for hook in hooks:
            hook.remove()
    return sum(counts)
