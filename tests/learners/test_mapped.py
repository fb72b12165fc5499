from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

from pacexp import InputError, learning_curve, training_curve
from pacexp.classes import Thresholds
from pacexp.distributions import Circles, Distribution, RankedFeatures, ThresholdTarget
from pacexp.learners import ERM, KNN, LeastSquares, Logistic, Mapped, SoftSVM
from pacexp.models import RandomFourier


@dataclass(frozen=True)
class Squared(Distribution):
    def sample(self, m, batch=(), generator=None):
        x, y = Circles().sample(m, batch, generator)
        return x.square(), y


@dataclass(frozen=True)
class Blobs(Distribution):
    def sample(self, m, batch=(), generator=None):
        x = torch.randn(*batch, m, 1, 4, 4, generator=generator)
        return x, x[..., :2, :].sum((-3, -2, -1)) > 0


def applied(result):
    return set(result.audit.loc[result.audit["verdict"] != "not_applicable", "bound"])


def test_it_has_the_bounds_of_its_learner_on_the_mapped_examples():
    class Same(Squared):
        def sample(self, m, batch=(), generator=None):
            return Circles().sample(m, batch, generator)

    names = ["vc_classic", "hypergeometric_vc", "margin", "pac_bayes"]
    common = {"sizes": [64], "trials": 3, "bounds": names, "test_size": 500}
    mapped = learning_curve(Same(), Mapped(torch.square, Logistic()), **common)
    direct = learning_curve(Squared(), Logistic(), **common).trials.select_dtypes("float")
    assert applied(mapped) == set(names)
    assert mapped.trials[direct.columns].to_numpy() == pytest.approx(direct.to_numpy(), rel=1e-5)


def test_nothing_that_is_known_of_rules_on_the_inputs_applies():
    # Behind this map the best threshold is far worse than the best threshold on x.
    folded = learning_curve(
        ThresholdTarget(0.5), Mapped(lambda x: (x - 0.5).abs(), ERM(Thresholds())), [64], 40
    )
    assert "vc_classic" in applied(folded) and "violated" not in set(folded.audit["verdict"])
    assert not applied(folded) & {"vc_excess", "erm_excess", "vc_expected_excess"}
    assert "zero_one/sup_gap" not in folded.trials
    assert not applied(learning_curve(RankedFeatures(dim=2), Mapped(torch.square, LeastSquares()), [40], 3))
    assert not applied(learning_curve(Circles(), Mapped(torch.square, KNN()), [40], 3))


def test_fourier_features_approximate_the_kernel_and_keep_the_stability_bounds():
    x = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
    features = RandomFourier(20_001, gamma=0.3)(x)
    assert (features @ features.T).numpy() == pytest.approx(
        torch.exp(-0.3 * torch.cdist(x, x) ** 2), abs=0.03
    )
    learner = Mapped(RandomFourier(16), SoftSVM(0.05))
    result = learning_curve(Circles(), learner, [64], 30, sweep={"features": [8, 16]}, test_size=500)
    assert {"stability", "stability_empirical", "margin"} <= applied(result)
    assert "violated" not in set(result.audit["verdict"])
    assert training_curve(Circles(), learner, 16, 2, steps=2, bounds=[], test_size=50).keys[-1] == "step"


def test_a_frozen_encoder_gets_images_and_is_left_as_it_was():
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2), nn.Dropout())
    learner = Mapped(encoder, Logistic())
    assert learning_curve(Blobs(), learner, [200], 2, test_size=500).trials["zero_one/test_risk"].max() < 0.15
    x, y = Blobs().sample(50)
    model = learner.fit(x, y).model
    assert torch.equal(model(x), model(x.flatten(1)))
    assert encoder.training and not encoder[1].running_mean.any()
    with pytest.raises(InputError, match="y must have shape"):
        learner.fit(x, y[:, None])


@pytest.mark.parametrize(
    ("phi", "message"),
    [
        (lambda x: x - x.mean(0), "rest of the batch"),
        (lambda x: x @ torch.randn(2, 3), "must be fixed"),
        (lambda x: x.numpy() + np.random.default_rng().normal(size=2), "must be fixed"),
        (nn.Linear(5, 2), r"phi must map inputs of shape \(n, 2\)"),
        (torch.log, "NaN or infinite"),
    ],
)
def test_a_map_that_is_not_fixed_is_refused(phi, message):
    with pytest.raises(InputError, match=message):
        learning_curve(Circles(), Mapped(phi, Logistic()), [32], 2)


def test_least_squares_on_the_first_features_has_the_risk_of_the_whole_model():
    random, beta = np.random.default_rng(0), np.arange(1, 161) ** -0.25
    beta /= np.linalg.norm(beta)
    for dim in (10, 100):
        x = random.normal(size=(300, 40, 160))
        y = x @ beta + 0.1 * random.normal(size=(300, 40))
        fitted = (np.linalg.pinv(x[..., :dim]) @ y[..., None])[..., 0]
        risk = ((fitted - beta[:dim]) ** 2).sum(-1).mean() + (beta[dim:] ** 2).sum() + 0.01
        result = learning_curve(RankedFeatures(dim=dim), LeastSquares(bias="none"), [40], 300)
        law = result.trials[f"squared/bound/{'ols_risk' if dim < 40 else 'min_norm_risk'}"][0]
        assert [law, result.trials["squared/test_risk"].mean()] == pytest.approx([risk, risk], rel=0.03)
