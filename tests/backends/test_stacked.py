"""The stand-ins for `torch.bmm` and `torch.tanh` agree with torch in double precision."""

import itertools
import math

import pytest
import torch

from pacexp.backends.cpu.stacked import product, tanh

#: Each keeps a tensor's shape, and lays its numbers out in another way.
LAYOUTS = [
    lambda x: x,
    lambda x: x.mT.contiguous().mT,
    lambda x: x[:1].expand_as(x),
    lambda x: x.movedim(0, -1).contiguous().movedim(-1, 0),
    lambda x: torch.cat([x, x * math.nan], -1)[..., : x.shape[-1]],
    lambda x: x[:, :1].expand_as(x),
]


@pytest.mark.parametrize("columns", [0, 1, 3, 8, 15, 16, 17, 32, 33, 50, 64])
def test_products_of_any_shape_and_layout(columns):
    generator = torch.Generator().manual_seed(columns)
    for rows, terms in itertools.product([1, 2, 7, 8, 19], [1, 5, 16]):
        a, b = (torch.randn(3, *shape, generator=generator) for shape in ((rows, terms), (terms, columns)))
        for left, right in itertools.product(LAYOUTS, LAYOUTS):
            found = product(left(a), right(b))
            assert found.is_contiguous()
            assert torch.allclose(found.double(), left(a).double() @ right(b).double(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("columns", [3, 20, 40])
def test_a_trial_that_diverged_leaves_the_others_the_same_to_the_bit(columns):
    a, b = (torch.randn(5, 9, size, generator=torch.Generator().manual_seed(0)) for size in (9, columns))
    alone = torch.cat([product(a[[trial]], b[[trial]]) for trial in (0, 2, 4)])
    a[1::2], b[1::2] = math.inf, math.nan
    assert torch.equal(product(a, b)[::2], alone)


def test_tanh_keeps_its_digits_at_every_size():
    sizes = torch.cat([torch.logspace(-37, 38, 5000), torch.linspace(0, 10, 50_001)])
    x = torch.cat([sizes, -sizes, torch.tensor([math.inf, -math.inf, math.nan])])
    torch.testing.assert_close(tanh(x).double(), x.double().tanh(), rtol=5e-7, atol=0, equal_nan=True)
