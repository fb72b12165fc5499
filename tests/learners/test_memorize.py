import pytest
import torch

from pacexp import InputError, learning_curve
from pacexp.distributions import ThresholdTarget
from pacexp.learners import Memorize


@pytest.mark.parametrize("default", [-1, 1])
@pytest.mark.parametrize(("m", "dim"), [(1, 1), (12, 1), (30, 3)])
def test_it_predicts_the_majority_of_the_equal_inputs(m, dim, default):
    generator = torch.Generator().manual_seed(m)
    x = torch.randint(3, (20, m, dim), generator=generator).double()
    y = 2.0 * torch.randint(2, (20, m), generator=generator) - 1
    asked = torch.randint(-1, 4, (200, dim), generator=generator).double()
    votes = ((asked[None, :, None] == x[:, None]).all(-1) * y[:, None]).sum(-1)
    expected = torch.where(votes == 0, default, votes.sign()).tolist()
    model = Memorize(default).fit(x, y).model
    assert model.predict(asked).tolist() == expected
    assert model[7].predict(asked).tolist() == expected[7]


def test_it_never_learns_a_continuous_domain():
    result = learning_curve(ThresholdTarget(0.3), Memorize(), [4, 512], 5)
    assert (result.trials["zero_one/empirical_risk"] == 0).all()
    assert result.trials["zero_one/test_risk"].to_numpy() == pytest.approx(0.7, abs=1e-3)
    assert set(result.audit["verdict"]) == {"not_applicable"}


def test_the_default_is_a_label():
    with pytest.raises(InputError, match="default must be one of -1, 1"):
        Memorize(default=0)
