"""Comparisons of the Triton kernels with the solvers, on a GPU or in Triton's interpreter.

Triton chooses between interpreting and compiling when it is imported, so without a GPU each runs in a
process of its own: python -m tests.backends.kernel_cases {interpret,compile}
"""

import os
import sys
import warnings
from unittest import mock

import torch

from pacexp.backends.table import KERNELS, ROUTINES, without_kernels
from pacexp.models import LayeredNetwork
from pacexp.solvers.adam import train_network
from pacexp.solvers.gradient_descent import gradient_descent
from pacexp.solvers.network_kernel import train_by_kernel
from pacexp.solvers.soft_margin import SoftMargin

MASKS = [[[1, 0], [0, 1], [1, 1]], [[1, 1, 0, 0], [0, 1, 1, 1]], None]
#: Widths, activation, classes and masks. Each activation and each loss occurs, at depths from 0 to 3.
NETWORKS = [
    ([2, 1], "sigmoid", 2, None),
    ([2, 3, 2, 3], "sign", 3, MASKS),
    ([2, 5, 1], "sign", 2, None),
    ([17, 20, 1], "relu", 0, None),
    ([3, 4, 3], "sigmoid", 3, None),
    ([2, 4, 3, 5, 1], "tanh", 2, None),
]


def compare_svm(device, bias, m, dim, max_steps):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(2, m, dim, generator=generator)
    y = (x[..., 0] + torch.randn(2, m, generator=generator) + 0.5).sign()
    y[1] = 1
    svm = SoftMargin(x.to(device), [y.to(device)], 0.3, bias)
    kernel = KERNELS["gradient_descent"][device]
    with mock.patch.dict(vars(kernel), function=(spy := mock.Mock(wraps=kernel.function))):
        found = gradient_descent(svm, 1e-2, max_steps)[0].solution
        with without_kernels():
            expected = gradient_descent(svm, 1e-2, max_steps)[0].solution
    assert spy.call_count == 1
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-8)
    assert found.meets(1e-2).all() == (max_steps > 10)


def compare_network(device, widths, activation, classes, masks, train=None):
    generator = torch.Generator().manual_seed(0)
    network = LayeredNetwork(widths, activation, masks, classes=classes, batch=[2], generator=generator)
    x = torch.randn(2, 35, widths[0], generator=generator)
    y = torch.randint(max(2, classes), (2, 35), generator=generator)
    y = y if classes > 2 else 2.0 * y - 1
    if not classes:
        y[1] *= 1e30
    problem = network.to(device), x.to(device), y.to(device), 0.1, 0.01, [0, 1, 3]
    found, expected = (train or train_by_kernel)(*problem), train_network(*problem)
    # Which of an overflowed trial's weights are NaN is left open.
    overflowed = [[each.isnan().any(-1).tolist() for each in path] for path in (found, expected)]
    assert overflowed[0] == overflowed[1] and overflowed[0][-1] == [False, not classes]
    trials = slice(None if classes else 1)
    torch.testing.assert_close(
        torch.stack(found)[:, trials], torch.stack(expected)[:, trials], atol=2e-4, rtol=0
    )


SVMS = [("penalized", 140, 2, 200), ("free", 140, 2, 200), ("none", 40, 20, 6)]


def interpret():
    os.environ["TRITON_INTERPRET"] = "1"
    warnings.filterwarnings("error", "the Triton kernel")
    warnings.filterwarnings("ignore", "overflow|invalid value")
    for method, kernels in KERNELS.items():
        kernels["cpu"], ROUTINES[method] = kernels["cuda"], {}
    for case in SVMS:
        compare_svm("cpu", *case)
    # The probe would double the time of the others.
    compare_network("cpu", *NETWORKS[0])
    for case in NETWORKS[1:]:
        compare_network("cpu", *case, train=KERNELS["network_adam"]["cpu"].function)


def build(module, launch, capability):
    """Compile the kernel for a card, with the very arguments that `launch()` gives it."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver

    with mock.patch.object(module.descend, "run") as run:
        launch()
    card = mock.Mock(get_current_device=lambda: capability)
    card.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    driver.set_active(card)
    built = module.descend.run(*run.call_args.args, **run.call_args.kwargs | {"warmup": True})
    assert built.asm["cubin"] and "tf32" not in built.asm["ptx"]
    # An sm_75 card has no more shared memory than this for a program.
    assert built.metadata.shared <= 64 * 1024
    return built


def build_network(capability, widths, activation, classes):
    from pacexp.backends.cuda import network

    start = LayeredNetwork(widths, activation, classes=classes, batch=[1])
    x, y = torch.zeros(1, 4, widths[0]), torch.zeros(1, 4)
    return build(network, lambda: network.train(start, x, y, 0.1, 0.0, [1]), capability)


def build_svm(capability, dim, free):
    from pacexp.backends.cuda import gradient_descent as descent

    x = torch.ones(1, 4, dim, dtype=torch.float64)
    problem = x, x[..., 0], 0.1, free, x[:, 0, 0], x[:, 0, 0], 0.1, 5
    # No program runs to choose the best dual point.
    with mock.patch.object(torch, "empty_like", torch.zeros_like):
        return build(descent, lambda: descent.solve(*problem), capability)


def compile_all():
    os.environ.pop("TRITON_INTERPRET", None)
    build_svm(75, 5, free=True)
    build_svm(90, 5, free=False)
    build_network(75, [2, 16, 3], "sign", 3)
    build_network(90, [2, 16, 16, 1], "tanh", 2)


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile_all}[sys.argv[1]]()
