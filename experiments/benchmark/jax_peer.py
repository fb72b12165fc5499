"""Many small networks trained by JAX's `jit` and `vmap`. The rows that use it need `pip install jax`."""

import functools
import importlib.util
import os
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

NAME = "JAX, `jit` and `vmap`"
INSTALLED = importlib.util.find_spec("jax") is not None
#: JAX is fastest on this many trials at once. On wide networks, 64 at once take it half as long again.
GROUP = 16

#: Each layer's weights (trials, outputs, inputs) and biases (trials, outputs).
Layers = Sequence[tuple[Tensor, Tensor]]


@functools.cache
def _compiled(activation: str, steps: int, lr: float) -> Callable[..., Any]:
    # JAX reads the size of its thread pool once, at its first use.
    os.environ |= {"PJRT_NPROC": "1", "JAX_PLATFORMS": os.environ.get("JAX_PLATFORMS", "cpu")}
    import jax
    from jax.example_libraries.optimizers import adam

    start, update, weights_of = adam(lr)

    def loss(layers: Any, x: Any, y: Any) -> Any:
        for weight, bias in layers[:-1]:
            x = getattr(jax.nn, activation)(x @ weight + bias)
        weight, bias = layers[-1]
        return jax.nn.softplus(-y * (x @ weight[:, 0] + bias[0])).mean()

    def train(layers: Any, x: Any, y: Any) -> Any:
        def step(count: Any, state: Any) -> Any:
            return update(count, jax.grad(loss)(weights_of(state), x, y), state)

        return loss(weights_of(jax.lax.fori_loop(0, steps, step, start(layers))), x, y)

    return jax.jit(lambda *trials: jax.lax.map(lambda trial: train(*trial), trials, batch_size=GROUP))


def final_losses(starts: Layers, x: Tensor, y: Tensor, activation: str, steps: int, lr: float) -> list[float]:
    """Run full-batch Adam on the logistic loss from each trial's starting weights."""
    layers = [(weight.detach().mT.numpy(), bias.detach().numpy()) for weight, bias in starts]
    return _compiled(activation, steps, lr)(layers, x.numpy(), y.numpy()).tolist()
