import mpmath
import numpy as np
import pytest
import torch
from scipy import stats

from pacexp.backends.cpu.normal import _to_normal_pairs
from pacexp.distributions.normal import fast_bits, labelled_normals, margin_risk, standard_normal


def draw(shape, seed=0):
    return standard_normal(shape, fast_bits(torch.Generator().manual_seed(seed)))


def test_draws_are_independent_standard_normals():
    """False-alarm rate: under 1e-3 in all."""
    z = draw((2, 400_000)).double().numpy()
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-4
    assert stats.binomtest(int((abs(z) > 3.5).sum()), z.size, 2 * stats.norm.sf(3.5)).pvalue > 1e-4
    # The two rows are the cosines and sines of the same pairs.
    for first, second in [z, z**2, (z[0, 1:], z[0, :-1])]:
        assert stats.pearsonr(first, second).pvalue > 1e-4


def test_draws_are_box_and_mullers_to_rounding():
    first, second = np.random.SFC64(0).random_raw(200_000).view(np.int32).reshape(2, -1)
    share = abs((first | 1).astype(np.float32)).astype(float) / 2**31
    expected = np.sqrt(-2 * np.log(share)) * np.exp(1j * np.pi * (second / 2**31))
    found = standard_normal((2, 200_000), np.random.SFC64(0)).numpy()
    assert abs(found[0] + 1j * found[1] - expected).max() < 2e-6


def test_draws_follow_the_generator_in_any_shape():
    assert torch.equal(draw((3, 5, 7)), draw((3, 5, 7)))
    assert not torch.equal(draw((3, 5, 7)), draw((3, 5, 7), seed=1))
    assert draw((1,)).shape == (1,) and draw((0, 3)).shape == (0, 3) and draw((2,)).dtype == torch.float32


@pytest.mark.parametrize("word", [0, 2**64 - 1, 2**63 + 2**31, 2**63 - 2**31 - 1])
def test_extreme_bits_give_finite_draws(word):
    words = np.full(4, word, dtype=np.uint64).view(np.int32)
    _to_normal_pairs(words[:4], words[4:])
    assert abs(words.view(np.float32)).max() < 7


def test_draws_advance_the_stream_as_numpy_does():
    ours, numpys = np.random.SFC64(0), np.random.SFC64(0)
    standard_normal((3, 7), ours)
    assert ours.random_raw(3).tolist() == numpys.random_raw(11 + 3)[11:].tolist()


@pytest.mark.parametrize("spread", [1e-6, 0.5, 1.49, 1.51, 8.0, 1e4])
def test_logistic_risk_is_accurate_at_every_scale(spread):
    for mean in [-40.0, -1.0, 0.3, 12.0, 2 * spread]:
        breaks = sorted({-12, 12, *(min(12, max(-12, (t - mean) / spread)) for t in (-40, -4, 0, 4, 40))})
        expected = mpmath.quad(
            lambda z, mean=mean: mpmath.log1p(mpmath.exp(-mean - spread * z)) * mpmath.npdf(z), breaks
        )
        given = torch.tensor([mean, spread**2], dtype=torch.float64)
        found = margin_risk("logistic", *given, torch.tensor(True)).item()
        assert found == pytest.approx(float(expected), rel=1e-10, abs=1e-12)


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (2, 50, 4)])
def test_labelled_normals_read_numpys_stream(shape):
    x, y = labelled_normals(shape, 0.3, 0.7, torch.Generator().manual_seed(1))
    bits = fast_bits(torch.Generator().manual_seed(1))
    noise, words = standard_normal(shape, bits), bits.random_raw(y.numel()).view(np.uint32)[: y.numel()]
    assert y.flatten().tolist() == np.where(words < int(0.3 * 2**32), 1, -1).tolist()
    noise[..., 0] += 0.7 * y
    assert torch.equal(x, noise)
