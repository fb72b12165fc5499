"""A recording computes what its function does, on new numbers, and the layers' formulas are torch's own."""

import math
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional

from pacexp.learners.together import formulas
from pacexp.learners.together.recording import Recording
from pacexp.learners.together.replay import fastest


def normal(*shape, seed=0, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


OUTSIDE = nn.Parameter(normal(3, 4), requires_grad=False)


def read_again(x):
    hidden = x + 1
    view = hidden[1:]
    return [(hidden * 2).relu(), view.sigmoid()]


def overlapping(x):
    hidden = x[:, :3] + 1
    return [hidden * hidden.T, (x * 2)[:1].expand(3, 4) - 1]


def changed_in_place(x):
    hidden = x * 3
    hidden[0].neg_()
    x.mul_(2)
    return [hidden[None].squeeze_(0) + x]


@pytest.mark.parametrize(
    "function",
    [
        read_again,
        overlapping,
        changed_in_place,
        lambda x: [x.view(3, 4) * 2, OUTSIDE.view(3, 4) * x, None],
        lambda x: [part * 2 for part in (x + 1).split(2, 1)] + [(x > 0).long() * x],
        lambda x: [torch.tensor([1.0]).add_(x.sum()), x.T.tanh(), x.tanh()],
        lambda x: [(x[:, :, None] @ x[:, None]).view(-1), x[None] @ x[None, :1].mT, x[None, :1] @ x[None].mT],
    ],
)
@pytest.mark.parametrize("form", ["for_replay", "for_compiler"])
def test_a_recording_gives_the_functions_results_and_changes_nothing_else(function, form):
    recorded = getattr(Recording(function, [normal(3, 4)]), form)()
    for seed in (1, 2):
        ours, theirs = normal(3, 4, seed=seed), normal(3, 4, seed=seed)
        torch.testing.assert_close(list(recorded(ours)), function(theirs))
        assert torch.equal(ours, theirs)
    assert torch.equal(OUTSIDE, normal(3, 4))


@pytest.mark.parametrize(
    "step",
    [
        lambda x: [x * 2 if x.square().sum() > 0 else x],
        lambda x: [x * x.tolist()[1][0]],
        lambda x: [x + torch.from_numpy(x.numpy().copy())],
    ],
)
def test_a_step_that_reads_its_numbers_is_not_replayed(step):
    assert fastest(step, [normal(3, 4)], compile=False) is step


def expect_as_torch(function, *shapes):
    """Compare the outputs, the gradients and whatever the function writes into its last arguments."""
    results = []
    for call in (function, partial(with_formulas, function)):
        arguments = [normal(*shape, seed=seed, dtype=torch.float64) for seed, shape in enumerate(shapes)]
        trained = [each.requires_grad_() for each in arguments[:3]]
        output = call(*arguments)
        loss = (output * normal(*output.shape)).sum()
        results.append([output, torch.autograd.grad(loss, trained), arguments, output.is_contiguous()])
    torch.testing.assert_close(results[1][:3], results[0][:3])
    assert results[1][3]


def with_formulas(function, *arguments):
    used = []

    def noted(formula, *given, **keywords):
        used.append(result := formula(*given, **keywords))
        return result

    with pytest.MonkeyPatch.context() as patch, formulas.LayerFormulas():
        patch.setattr(
            formulas, "_FORMULAS", {key: partial(noted, each) for key, each in formulas._FORMULAS.items()}
        )
        output = function(*arguments)
    assert used and all(each is not NotImplemented for each in used)
    return output


@pytest.mark.parametrize("shape", [(6, 3), (6, 3, 4), (2, 3, 4, 5)])
def test_batch_norm(shape):
    def layer(x, weight, bias, mean, variance):
        return functional.batch_norm(x, mean, variance, weight, bias, True, 0.3, 0.01)

    expect_as_torch(layer, shape, *[(3,)] * 4)


@pytest.mark.parametrize(
    ("convolve", "x", "weight"),
    [
        (functional.conv1d, (2, 7), (4, 2, 3)),
        (partial(functional.conv1d, groups=2, padding="same", dilation=2), (2, 7), (4, 1, 3)),
        (lambda *given: functional.conv2d(*given, (2, 1), (1, 0)), (2, 5, 4), (4, 2, 3, 2)),
    ],
)
def test_convolution(convolve, x, weight):
    expect_as_torch(convolve, (30, *x), weight, (4,))


@pytest.mark.parametrize("padding", [None, 0, -2])
def test_embedding(padding):
    ids = torch.tensor([[0, 3, 3], [4, 1, 0]], dtype=torch.int32)
    expect_as_torch(lambda table: functional.embedding(ids, table, padding), (5, 2))


ALLOWED = torch.tensor([[True, False, True], [False] * 3, [True] * 3, [False, True, False]])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": True, "scale": 0.3},
        {"attn_mask": ALLOWED},
        {"attn_mask": normal(4, 3, dtype=torch.float64).where(ALLOWED, -math.inf)},
    ],
)
def test_attention(options):
    attend = partial(functional.scaled_dot_product_attention, **options)
    expect_as_torch(attend, (2, 4, 5), (2, 3, 5), (2, 3, 6))


def test_attention_with_two_masks_is_left_to_torch():
    assert formulas._attention(*[normal(1, 3, 2)] * 3, ALLOWED[:3], is_causal=True) is NotImplemented


def test_the_attention_layer_reaches_its_formula():
    layer = nn.MultiheadAttention(4, 2, dtype=torch.float64)
    expect_as_torch(lambda *parts: layer(*parts, need_weights=False)[0], *[(3, 2, 4)] * 3)


def test_a_replay_does_not_import_the_compiler():
    program = """
import sys, torch
from pacexp.learners.together.recording import Recording
x = torch.ones(2, 32, 32)
assert Recording(lambda x: [(x @ x).tanh()], [x]).for_replay()(x)[0].sum() == x.numel()
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
