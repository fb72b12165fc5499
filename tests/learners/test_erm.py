import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pacexp import learning_curve
from pacexp._core.errors import InputError
from pacexp.backends.cpu.strips import best_strips_compiled
from pacexp.classes import (
    AllFunctions,
    Boxes,
    Conjunctions,
    Coordinates,
    Grid,
    Halfspaces,
    HypothesisClass,
    Intervals,
    PolynomialSigns,
    Thresholds,
)
from pacexp.classes.boxes import best_strips
from pacexp.classes.changes import fewest_positives
from pacexp.distributions import BooleanCube, BoxTarget, ThresholdTarget
from pacexp.learners import ERM
from tests.classes.brute_force import ON_LINE, PLANAR, TABLE, WITH_ERM, fewest_errors, samples

COMPRESSING = [Thresholds(), Intervals(), Boxes(2), Conjunctions(3)]


def errors_of(fit, x, y):
    return (fit.model.predict(x) != y).sum(-1).tolist()


@pytest.mark.parametrize("rules", WITH_ERM, ids=repr)
@settings(max_examples=20)
@given(data=st.data())
def test_erm_has_the_fewest_errors_and_is_the_same_alone_as_in_a_batch(rules, data):
    x, y = data.draw(samples(rules, trials=4))
    fit = ERM(rules).fit(x, y)
    assert errors_of(fit, x, y) == [fewest_errors(rules, *trial) for trial in zip(x, y, strict=True)]
    if "compression_errors" in fit.facts:
        assert fit.facts["compression_errors"].tolist() == errors_of(fit, x, y)
    alone = ERM(rules).fit(x[-1], y[-1]).model
    torch.testing.assert_close(alone.state_dict(), fit.model[-1].state_dict(), rtol=1e-12, atol=0)


@pytest.mark.parametrize("rules", [*ON_LINE, Boxes(2)], ids=repr)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_erm_parts_neighbouring_floats_at_every_magnitude(rules, dtype):
    generator, limits = torch.Generator().manual_seed(0), torch.finfo(dtype)
    starts = torch.tensor([0, 1, -1, 0.1, limits.tiny, limits.max, -limits.max], dtype=dtype)
    towards = torch.where(starts == 0, 1, starts / 2)
    ladder = torch.stack([starts, step := starts.nextafter(towards), step.nextafter(towards)], -1)
    x = ladder.repeat(3, 1).gather(-1, torch.randint(3, (21, 5 * rules.dim), generator=generator))
    x, y = x.reshape(21, 5, -1), 2 * torch.randint(2, (21, 5), generator=generator) - 1
    least = [fewest_errors(rules, *trial) for trial in zip(x, y, strict=True)]
    assert errors_of(ERM(rules).fit(x, y), x, y) == least


@pytest.mark.parametrize("rules", PLANAR, ids=repr)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_planar_erm_on_points_in_general_position_with_unequal_axes(rules, dtype):
    generator = torch.Generator().manual_seed(1)
    x = torch.randn(8, 7, 2, dtype=dtype, generator=generator) * torch.tensor([1e-6, 1e6], dtype=dtype)
    y = 2 * torch.randint(2, (8, 7), generator=generator) - 1
    least = [fewest_errors(rules, *trial) for trial in zip(x, y, strict=True)]
    assert errors_of(ERM(rules).fit(x, y), x, y) == least


def test_halfplanes_on_larger_samples_equal_a_search_over_every_pair():
    generator = torch.Generator().manual_seed(7)
    x = torch.randn(6, 70, 2, dtype=torch.float64, generator=generator)
    y = (x[..., 0] + torch.randn(6, 70, generator=generator)).sign()
    first, second = torch.combinations(torch.arange(70)).T
    along, offsets = (x[:, second] - x[:, first])[:, :, None], x[:, None] - x[:, first, None]
    sides = (along[..., 0] * offsets[..., 1] - along[..., 1] * offsets[..., 0]).sign() * y[:, None]
    # A slight move of the line through two points gives those two whichever labels they need.
    least = torch.minimum((sides > 0).sum(-1), (sides < 0).sum(-1)).amin(-1)
    assert errors_of(ERM(Halfspaces(2)).fit(x, y), x, y) == least.tolist()


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_halfplanes_on_decimals_that_rounding_has_moved_off_their_lines(bias, dtype):
    generator, rules = torch.Generator().manual_seed(2), Halfspaces(2, bias)
    lattice = torch.randint(-3, 4, (40, 7, 2), generator=generator)
    x, y = (lattice.double() / 10).to(dtype), 2 * torch.randint(2, (40, 7), generator=generator) - 1
    for errors, *trial, labels in zip(errors_of(ERM(rules).fit(x, y), x, y), x, lattice, y, strict=True):
        as_stored, as_meant = (fewest_errors(rules, points, labels) for points in trial)
        assert errors == as_stored if dtype == torch.float32 else as_stored <= errors <= as_meant


@pytest.mark.parametrize("rules", COMPRESSING, ids=repr)
@settings(max_examples=20)
@given(data=st.data())
def test_the_examples_counted_for_compression_rebuild_the_rule(rules, data):
    (x,), (y,) = data.draw(samples(rules, most=6))
    fit = ERM(rules).fit(x, y)
    size = int(fit.facts["compression_size"])
    assert size <= (1 if rules == Thresholds() else 2 * rules.dim)
    kept = torch.combinations(torch.arange(len(x)), size) if size else torch.zeros(1, 1, dtype=torch.long)
    # Keeping nothing stands for the rule of a sample with no positive example.
    rebuilt = ERM(rules).fit(x[kept], y[kept] if size else -torch.ones(1, 1)).model.state_dict()
    same = [(rebuilt[name] == own).reshape(len(kept), -1) for name, own in fit.model.state_dict().items()]
    assert torch.cat(same, -1).all(-1).any()


def test_the_compiled_rectangle_search_equals_the_torch_one():
    generator = torch.Generator().manual_seed(3)
    values = torch.randint(12, (2, 50, 40), generator=generator)
    columns, rows = (values[..., None] > values[..., None, :]).sum(-1)
    weights = fewest_positives(2 * torch.randint(2, (50, 40), generator=generator) - 1)
    compiled = best_strips_compiled(columns.numpy(), rows.numpy(), weights.numpy())
    assert compiled.tolist() == best_strips(columns, rows, weights).tolist()


@pytest.mark.parametrize(
    ("rules", "target"), [(Boxes(9), BoxTarget(9, 0.05, 0.95)), (Conjunctions(40), BooleanCube(40))], ids=repr
)
def test_realisable_labels_get_the_tightest_rule_in_any_dimension(rules, target):
    x, y = target.sample(200, (3,), torch.Generator().manual_seed(4))
    fit = ERM(rules).fit(x, y)
    assert errors_of(fit, x, y) == [0, 0, 0]
    assert (fit.model.low >= target.target().low).all() and (fit.model.high <= target.target().high).all()


@pytest.mark.parametrize(
    ("rules", "m", "limit"),
    [
        (Halfspaces(3), 10, "dim ≤ 2"),
        (Halfspaces(2), 5000, "m ≤ 4,096"),
        (Boxes(3), 200, "dim ≤ 2"),
        (Boxes(2), 5000, "m ≤ 4,096"),
        (PolynomialSigns(2, dim=2), 10, "dim = 1"),
        (Conjunctions(13), 200, "dim ≤ 12"),
        (Coordinates(2**20 + 1), 1, "1,048,576 rules"),
        (AllFunctions(4), 10, "from 0 to 3"),
        (TABLE, 10, "from 0 to 4"),
        (HypothesisClass(), 10, "no exact ERM"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_erm_out_of_reach_is_refused_with_its_limit(rules, m, limit):
    x = torch.rand(m, rules.input_dim or 1, generator=torch.Generator().manual_seed(5))
    with pytest.raises(InputError, match=limit):
        ERM(rules).fit(x, torch.arange(m) % 2)


def test_erm_refuses_the_wrong_dimension_and_what_is_not_a_class():
    with pytest.raises(InputError, match="dimension 1, but these have 2"):
        ERM(Intervals()).fit([[0, 1]], [1])
    with pytest.raises(InputError, match="must be an instance"):
        ERM(Intervals)


def test_a_very_fine_grid_needs_no_list_of_its_rules():
    rule = ERM(Grid(Intervals(), cells=2**40)).fit([[0.1], [0.3], [0.7]], [-1, 1, -1]).model
    assert rule.cuts.tolist() == [math.floor(t * 2**40) / 2**40 for t in (0.3, 0.7)]


@pytest.mark.parametrize("rules", WITH_ERM, ids=repr)
def test_erm_on_another_device_gives_the_same_rule(rules, lazy_device):
    generator = torch.Generator().manual_seed(6)
    x = torch.randint(4, (3, 5, rules.dim), generator=generator).float()
    y = 2.0 * torch.randint(2, (3, 5), generator=generator) - 1
    moved = ERM(rules).fit(x.to(lazy_device), y.to(lazy_device)).model.state_dict()
    assert {tensor.device.type for tensor in moved.values()} == {"lazy"}
    torch.testing.assert_close(moved, ERM(rules).fit(x, y).model.state_dict(), check_device=False)


def test_threshold_erm_has_its_exact_mean_risk(reference):
    """Four standard errors: a false alarm once in 15,000 seeds."""
    for arguments, value in reference("threshold_erm_expected_risk"):
        target, sizes = ThresholdTarget(arguments["theta"]), [arguments["m"]]
        risks = learning_curve(target, ERM(Thresholds()), sizes, 40_000, bounds=[]).trials[
            "zero_one/test_risk"
        ]
        assert risks.mean() == pytest.approx(float(value), abs=4 * risks.sem())
