"""Train small networks by the GPU's kernel, once it has agreed with torch on a probe."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pacexp._core.resources import with_cpu_default
from pacexp.backends.table import KernelMismatch, run_kernel
from pacexp.models.network import LayeredNetwork
from pacexp.solvers.adam import train_network

Kernel = Callable[..., list[Tensor]]

#: The probe has two trials, and enough examples to fill one of the kernel's tiles and part of the next.
_PROBE_SHAPE = (2, 40)
_PROBE_SETTINGS = (0.05, 0.01, (1, 3))
#: Adam's first steps take only a gradient's sign, so rounding alone can move a rare weight far.
_TOLERANCE, _SHARE_BEYOND = 1e-3, 1e-3
#: Each architecture and device gets machine code of its own. These have passed the probe.
_AGREED: set[tuple[object, ...]] = set()


def train_by_kernel(
    network: LayeredNetwork, x: Tensor, y: Tensor, lr: float, lam: float, stops: Sequence[int]
) -> list[Tensor] | None:
    """Return what `train_network` would, or None if no kernel can be used."""

    def probe_and_train(kernel: Kernel) -> list[Tensor]:
        if (key := (network.widths, network.activation, network.task.classes, x.device)) not in _AGREED:
            _probe(kernel, network, x.device)
            _AGREED.add(key)
        return kernel(network, x, y, lr, lam, stops)

    return run_kernel("network_adam", probe_and_train, x, network.widths)


@with_cpu_default
def _probe(kernel: Kernel, like: LayeredNetwork, device: torch.device) -> None:
    """Take a few steps by the kernel and by torch, on a network with this architecture, and compare them."""
    generator, classes = torch.Generator().manual_seed(0), like.task.classes
    network = LayeredNetwork(
        like.widths, like.activation, classes=classes, batch=_PROBE_SHAPE[:1], generator=generator
    )
    x = torch.randn(*_PROBE_SHAPE, like.widths[0], generator=generator)
    y = torch.randint(max(2, classes), _PROBE_SHAPE, generator=generator)
    y = y if classes > 2 else 2.0 * y - 1
    problem = network.float().to(device), x.to(device), y.to(device), *_PROBE_SETTINGS
    differences = (torch.stack(kernel(*problem)) - torch.stack(train_network(*problem))).abs().cpu()
    if (~(differences <= _TOLERANCE)).sum() > _SHARE_BEYOND * differences.numel():
        raise KernelMismatch(f"its weights differ from torch's by up to {differences.max():.2g} on a probe")
