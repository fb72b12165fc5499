"""Formulas for the layers that are slow under `vmap` on a CPU. Each is written for one trial.

torch's own rules loop over the trials, or fold them into many small groups of channels. A formula takes the
arguments of the function that it stands for, and returns NotImplemented to leave a call to torch.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, redispatch_function
from torch.utils._python_dispatch import _disable_current_modes

#: A convolution's matrix is worth building if it has at most this many entries, in all and for each example.
_MOST_ENTRIES, _MOST_ENTRIES_AN_EXAMPLE = 2**14, 200


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    if not training:
        return NotImplemented
    axes, shape = [0, *range(2, input.ndim)], [-1] + [1] * (input.ndim - 2)
    mean = input.mean(axes)
    centred = input - mean.view(shape)
    variance = (centred * centred).mean(axes)
    if running_mean is not None and running_var is not None:
        count = input.numel() // len(mean)
        running_mean.add_(mean.detach() - running_mean, alpha=momentum)
        running_var.add_(variance.detach() * (count / (count - 1)) - running_var, alpha=momentum)
    scale = (variance + eps).rsqrt()
    output = centred * (scale if weight is None else scale * weight).view(shape)
    return output if bias is None else output + bias.view(shape)


def _convolution(
    convolve: Callable[..., Tensor],
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *rest: Any,
    **options: Any,
) -> Any:
    """Multiply tiny inputs by the convolution's own matrix, whose entries are weights and zeros."""
    shape, most = input.shape[1:], min(_MOST_ENTRIES, _MOST_ENTRIES_AN_EXAMPLE * len(input))
    if input.ndim != weight.ndim or weight.numel() > most:
        return NotImplemented
    # Convolving each unit input with the weights' indices shows where each weight stands in the matrix.
    # That is the same at every step, so it is not recorded.
    with _disable_current_modes():
        indices = torch.arange(1, weight.numel() + 1, dtype=torch.float64, device=input.device).view(
            weight.shape
        )
        outputs = convolve(indices.new_zeros(1, *shape), indices, None, *rest, **options).numel()
        if shape.numel() * outputs > most:
            return NotImplemented
        units = torch.eye(shape.numel(), dtype=torch.float64, device=input.device).view(-1, *shape)
        places = convolve(units, indices, None, *rest, **options).round().long()
    matrix = functional.pad(weight.flatten(), (1, 0)).gather(0, places.flatten()).view(len(places), -1)
    biases = bias if bias is None else bias.repeat_interleave(places.shape[2:].numel())
    return functional.linear(input.flatten(1), matrix.mT, biases).view(len(input), *places.shape[1:])


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p or enable_gqa or (is_causal and attn_mask is not None):
        return NotImplemented
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=query.device).tril()
    if attn_mask is None:
        return scores.softmax(-1) @ value
    scores = scores.where(attn_mask, -math.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
    # A query that may look at no key gives zeros.
    blind = scores.isneginf().all(-1, keepdim=True)
    return scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0) @ value


def _embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    if max_norm is not None or scale_grad_by_freq or sparse:
        return NotImplemented
    if padding_idx is not None:
        padding = torch.arange(len(weight), device=weight.device) == padding_idx % len(weight)
        weight = torch.where(padding[:, None], weight.detach(), weight)
    rows = input.long().reshape(-1, 1).expand(-1, weight.shape[1])
    return weight.gather(0, rows).view(*input.shape, -1)


_FORMULAS: dict[Any, Any] = {
    functional.batch_norm: _batch_norm,
    functional.conv1d: partial(_convolution, functional.conv1d),
    functional.conv2d: partial(_convolution, functional.conv2d),
    functional.embedding: _embedding,
    functional.scaled_dot_product_attention: _attention,
}


class LayerFormulas(TorchFunctionMode):
    """Uses the formulas in place of torch's functions, on a CPU and at single precision or more."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.multi_head_attention_forward:
            with self:
                return redispatch_function(func, types, args, kwargs)
        if func in _FORMULAS and args and args[0].is_cpu and args[0].element_size() >= 4:
            result = _FORMULAS[func](*args, **kwargs or {})
            if result is not NotImplemented:
                return result
        return func(*args, **kwargs or {})
