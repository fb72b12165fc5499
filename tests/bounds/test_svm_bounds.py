"""The margin, PAC-Bayes and stability bounds of a run, recomputed from the fitted models."""

import math

import numpy as np
import pytest
import torch
from scipy import optimize, special

from experiments.false_bounds import free_bias, unit_norm
from pacexp import bounds, learning_curve
from pacexp.bounds import linear_pac_bayes, margin
from pacexp.distributions import BallHalfspace, Discrete, TwoGaussians
from pacexp.engine.sampling import Source
from pacexp.learners import SoftSVM, TunedLam
from pacexp.models import FeatureMap
from tests.bounds.trials import facts_of

PAIR = Discrete(2, target="halves", layout=[[-0.1], [0.1]])


def means(result, loss="hinge"):
    return result.where(loss=loss).summary.set_index("quantity")["mean"]


@pytest.mark.parametrize("kernel", [None, "rbf", "poly"])
def test_margin_and_pac_bayes_read_the_kernels_geometry(kernel):
    m, distribution = 150, TwoGaussians(dim=2, distance=4.0)
    learner = SoftSVM(0.02, solver="dual", tol=1e-8, kernel=kernel, gamma=0.3, degree=2)
    run = learning_curve(distribution, learner, [m], 1, bounds=["margin", "pac_bayes"], device="cpu")
    samples = Source.of(distribution, 0).draw(m, 0, 1, torch.device("cpu"))[0]
    x, y = samples.x[0].double().numpy(), samples.y[0].double().numpy()
    scores = learner.fit(x, y).model(torch.from_numpy(x)).detach().numpy()
    distances = ((x[:, None] - x) ** 2).sum(-1)
    gram = 1 + {None: x @ x.T, "rbf": np.exp(-0.3 * distances), "poly": (1 + 0.3 * x @ x.T) ** 2}[kernel]
    # w lies in the span of the features, so |w|² = fᵀK⁺f.
    norm = math.sqrt(scores @ np.linalg.pinv(gram, 1e-12, hermitian=True) @ scores)
    found = means(run, "zero_one")
    assert found["w_norm"] == pytest.approx(norm, rel=1e-3)

    ramp = np.clip(1 - y * scores, 0, 1).mean()
    expected = bounds.margin_linear_any_norm(ramp, m, norm, np.trace(gram), 0.05)
    assert found["bound/margin"] == pytest.approx(expected, rel=1e-4)
    cosines = y * scores / (norm * np.sqrt(np.diag(gram)))
    least = 2 * bounds.pac_bayes_linear(cosines, 1, np.geomspace(0.1, 40, 600), 0.05).min()
    assert least * 0.999 <= found["bound/pac_bayes"] <= least * 1.01


def test_stability_bounds_equal_their_closed_forms():
    # With u = 10, the hinge risk is 0 and λu² = 0.1; no other u does better.
    found = means(learning_curve(PAIR, SoftSVM(0.001, bias="none", solver="dual", tol=1e-10), [1000], 2))
    empirical = found["empirical_risk"]
    expected = {"stability": 0.12, "stability_sharp": 0.11}
    expected |= {"stability_empirical": empirical + 0.02, "stability_empirical_sharp": empirical + 0.01}
    for name, value in expected.items():
        assert value - 1e-12 <= found[f"bound/{name}"] <= value + 1e-3


def test_a_penalised_bias_and_a_kernel_change_rho():
    for learner, sq_radius in [(SoftSVM(1.0), 2), (SoftSVM(1.0, bias="none", kernel="poly", degree=3), 8)]:
        found = means(
            learning_curve(
                BallHalfspace(dim=2), learner, [10], 1, record=["feature_sq_radius"], losses=["hinge"]
            )
        )
        assert found["feature_sq_radius"] == sq_radius
        assert found["bound/stability_empirical"] >= found["empirical_risk"] + 2 * sq_radius / 10


def test_a_rough_solver_pays_its_slack():
    lam, m, distribution = 0.01, 64, TwoGaussians(dim=3)
    learner = SoftSVM(lam, bias="none", tol=0.1)
    trials = learning_curve(distribution, learner, [m], 5, losses=["hinge"], record=["svm_comparator"]).trials
    slack = np.sqrt(4 * trials["objective_gap"] / lam)
    assert (slack > 0.1).any()
    expected = trials["hinge/svm_comparator"] + 4 / (lam * m) + slack
    np.testing.assert_allclose(trials["hinge/bound/stability_sharp"], expected, rtol=1e-9)


def test_the_comparator_is_the_least_penalised_risk():
    def objective(u):
        a = (1 - u) / u
        return (1 - u) * special.ndtr(a) + u * math.exp(-a * a / 2) / math.sqrt(2 * math.pi) + 0.05 * u * u

    least = optimize.minimize_scalar(objective, bounds=(0.01, 5), method="bounded").fun
    run = learning_curve(
        TwoGaussians(3, 2.0), SoftSVM(0.05), [8], 1, losses=["hinge"], record=["svm_comparator"]
    )
    assert means(run)["svm_comparator"] == pytest.approx(least, rel=1e-6)


def test_the_tuned_bound_is_the_best_risk_within_the_norm_plus_its_rate():
    learner = SoftSVM(TunedLam(B=5, rho=0.1), bias="none", solver="dual", tol=1e-10)
    found = means(learning_curve(PAIR, learner, [200], 2, bounds=["stability_tuned"]))
    expected = 0.5 + bounds.soft_svm_tuned(200, 0.1, 5)[1]
    assert expected - 1e-12 <= found["bound/stability_tuned"] <= expected + 2e-3


def test_the_audit_catches_stability_of_the_normalised_weights():
    result = learning_curve(PAIR, SoftSVM(0.001, bias="none"), [1000], 100, bounds=[unit_norm, "stability"])
    assert result.audit["verdict"].tolist() == ["violated", "consistent"]
    assert means(result)[["unit_norm_risk", "bound/unit_norm"]].tolist() == pytest.approx(
        [0.9, 0.12], abs=1e-3
    )


def test_the_audit_catches_stability_with_a_free_bias():
    """The mean is compared within 4 standard errors: a false-alarm rate of 6e-5."""
    coin = Discrete(1, target=[0.55], layout=[[1.0]])
    result = learning_curve(coin, SoftSVM(1.0, bias="free"), [101], 3000, bounds=[free_bias, "stability"])
    assert result.audit["verdict"].tolist() == ["violated", "not_applicable"]
    assert means(result)["bound/free_bias"] == pytest.approx(0.9198, abs=1e-4)
    assert means(result)["test_risk"] == pytest.approx(0.9312, abs=4 * 0.073 / math.sqrt(3000))


def test_the_bounds_leave_no_tensor_on_the_cpu(lazy_device):
    def facts_on(device):
        x, y = (
            part.to(device) for part in TwoGaussians(3).sample(20, (2,), torch.Generator().manual_seed(0))
        )
        margins, sq_norms = (
            margin.train_margins(x[..., 0], y, True),
            margin.feature_sq_norms(FeatureMap(None, True), x),
        )
        cosines = linear_pac_bayes.normalized_margins(x.new_ones(2).double(), margins, sq_norms)
        gibbs = linear_pac_bayes.gibbs_empirical_risk(
            cosines, linear_pac_bayes.posterior_scale(cosines, 0.05)
        )
        return torch.stack([gibbs, margin.ramp_risk(margins)]).cpu()

    torch.testing.assert_close(facts_on(lazy_device), facts_on("cpu"))


def test_the_refits_run_on_another_device(lazy_device):
    # The solvers differ between devices, so each takes only its first step.
    names = ["extra_errors", "reference_cosine", "unseen_margin_counts", "margin_counts", "left_out_hinge"]
    names += ["left_out_error", "rademacher_complexity", "linear_rademacher_complexity"]
    setting = BallHalfspace(1, noise=0.2), SoftSVM(0.1, max_steps=2), 8, 2
    there, here = facts_of(*setting, device=lazy_device), facts_of(*setting)
    with torch.no_grad():
        for name in names:
            torch.testing.assert_close(there[name].cpu(), here[name], atol=1e-5, rtol=0, msg=name)


def test_the_main_job_shows_the_textbook_bound_beside_the_tightest(run_exp):
    result = run_exp("+exp=svm", "sizes=[16,2048]", "trials=30")
    verdicts = result.where(m=2048).audit.set_index("bound")["verdict"]
    assert set(verdicts[["vc_classic", "margin", "pac_bayes", "stability", "stability_sharp"]]) == {
        "consistent"
    }
    assert "violated" not in set(result.audit["verdict"])
    zero_one, hinge = (" ".join(axes.get_legend_handles_labels()[1]) for axes in result.plot().axes)
    assert all(
        words in zero_one for words in ("VC, classic", "reference rule", "leave-one-out", "vacuous", "Bayes")
    )
    assert all(words in hinge for words in ("2ρ²", "leave-one-out", "vacuous", "Bayes"))


def test_the_marked_lambda_minimises_its_bound(run_exp):
    result = run_exp("+exp=svm_lambda", "trials=4", "sweep={lam:[0.0005,0.01,0.06,0.1,0.2]}")
    table = result.summary.pivot_table("mean", "lam", ["loss", "quantity"])
    assert table["hinge", "test_risk"].idxmin() == 0.01
    for bound, mark in [("stability", "tuned_lam"), ("stability_sharp", "tuned_lam_sharp")]:
        assert table["zero_one", mark].iloc[0] == pytest.approx(
            table["hinge", f"bound/{bound}"].idxmin(), rel=0.2
        )
    assert any("theory's λ" in label for label in result.plot().axes[0].get_legend_handles_labels()[1])
