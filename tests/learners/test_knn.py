import itertools
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from pacexp import learning_curve
from pacexp._core.errors import InputError
from pacexp.backends.cpu import votes
from pacexp.distributions import ESLMixture, KGaussians, NoisySine
from pacexp.learners import KNN, HardSVM
from pacexp.models import Neighbours
from pacexp.models.neighbours import _vote
from pacexp.tasks import Task

METRICS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}


def examples(classes, m, dim=3, grid=False, seed=0, queries=60):
    """Inputs, targets and queries. On a grid of whole numbers, distances tie all the time."""
    rng = np.random.default_rng(seed)
    shape = (m + queries, dim)
    x = rng.integers(4, size=shape).astype(float) if grid else rng.normal(size=shape)
    y = rng.permutation(m) % classes if classes else rng.normal(size=m)
    return x[:m], y, x[m:]


def predictions(learner, x, y, queries, classes):
    """With binary labels as 0 and 1."""
    found = learner.fit(x, y, task=Task(classes)).model.predict(queries).numpy()
    return (found > 0).astype(int) if classes == 2 else found


def by_the_stated_rules(x, y, query, k, classes, metric):
    """One prediction, in exact fractions."""
    distances = np.linalg.norm(x - query, METRICS[metric], axis=1)
    shells = [y[distances == radius] for radius in np.unique(distances)]
    votes, left = [], k
    for shell in shells:
        taken = min(left, len(shell))
        votes, left = votes + [(label, Fraction(taken, len(shell))) for label in shell], left - taken
    if not classes:
        return sum(label * float(share) for label, share in votes) / k

    def standing(label):
        total = sum(share for other, share in votes if other == label)
        return total, [(shell == label).sum() for shell in shells], label if classes == 2 else -label

    return max(range(classes), key=standing)


# The three sizes take a full sort, a partial sort and a tree.
@pytest.mark.parametrize(("m", "k"), [(40, 7), (300, 15), (2000, 3)])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("classes", [0, 2, 4, 20])
def test_scores_equal_scikit_learns(classes, metric, m, k):
    x, y, queries = examples(classes, m, queries=256)
    scores = KNN(k, metric=metric).fit(x, y).model(torch.from_numpy(queries)).numpy()
    peer = (KNeighborsClassifier if classes else KNeighborsRegressor)(k, metric=metric).fit(x, y)
    expected = peer.predict_proba(queries) if classes else peer.predict(queries)
    # A tied vote's winner gains 2⁻²⁰.
    np.testing.assert_allclose(scores, expected @ [-1, 1] if classes == 2 else expected, atol=1e-6)


@pytest.mark.parametrize("grid", [False, True])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_ties_follow_the_stated_rules(classes, metric, grid):
    x, y, queries = examples(classes, 14, 2, grid, queries=20)
    for k in (1, 2, 4, 7, 14):
        expected = [by_the_stated_rules(x, y, query, k, classes, metric) for query in queries]
        np.testing.assert_allclose(
            predictions(KNN(k, metric=metric), x, y, queries, classes), expected, atol=1e-12
        )


@pytest.mark.parametrize("grid", [False, True])
@pytest.mark.parametrize("k", [2, 6])
def test_predictions_swap_with_the_labels_at_even_k(k, grid):
    # An odd m rules out an exact symmetry.
    x, y, queries = examples(2, 31, grid=grid)
    assert (predictions(KNN(k), x, y, queries, 2) != predictions(KNN(k), x, 1 - y, queries, 2)).all()


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_tied_distances_ignore_the_order_of_rows_and_columns(classes):
    x, y, queries = examples(classes, 50, grid=True)
    # Tenths make tied distances differ by rounding, and differently in each order of the columns.
    x, queries, rows = x / 10, queries / 10, np.random.default_rng(1).permutation(50)
    for k, columns in itertools.product([1, 4], itertools.permutations(range(3))):
        shuffled = predictions(KNN(k), x[rows][:, columns], y[rows], queries[:, columns], classes)
        np.testing.assert_allclose(shuffled, predictions(KNN(k), x, y, queries, classes), atol=1e-12)


def test_one_neighbour_fits_its_sample_far_from_the_origin():
    x, y = ESLMixture().sample(200, generator=torch.Generator().manual_seed(0))
    x = x.float() + 1000
    assert torch.equal(KNN(k=1).fit(x, y).model.predict(x), y)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_units_do_not_matter(scale):
    x, y, queries = examples(2, 30)
    scaled = predictions(KNN(3), x * scale, y, queries * scale, 2)
    np.testing.assert_array_equal(scaled, predictions(KNN(3), x, y, queries, 2))


def test_k_above_m_and_a_single_class_are_defined():
    assert KNN(k=9).fit([[0.0], [1.0]], [2.0, 5.0]).model.predict([[7.0]]).item() == 3.5
    assert KNN(k=9).fit([[0.0, 1.0, 2.0]], [-1]).model.predict([[7.0, 0.0, 0.0]]).item() == -1


@pytest.mark.parametrize("distribution", [ESLMixture(), KGaussians(classes=3), NoisySine()])
def test_tiny_samples_lose_no_trial(distribution):
    result = learning_curve(distribution, KNN(), [1, 2, 4], 5, bounds=[], test_size=50)
    assert len(result.trials) == 15
    assert np.isfinite(result.trials[f"{distribution.task.loss}/test_risk"]).all()


def test_a_sweep_over_k_searches_once_and_equals_separate_runs(monkeypatch):
    searched, search = [], votes.untied_scores

    def counting(queries, *rest):
        searched.append(queries.shape[0] * queries.shape[1])
        return search(queries, *rest)

    def risks(learner, **sweep):
        result = learning_curve(ESLMixture(), learner, [40], 6, sweep=sweep, bounds=[], test_size=100)
        return result.trials["zero_one/test_risk"].tolist()

    monkeypatch.setattr(votes, "untied_scores", counting)
    swept = risks(KNN(), k=[1, 2, 9, 50])
    assert sum(searched) == 6 * (100 + 40)
    assert swept == [risk for k in (1, 2, 9, 50) for risk in risks(KNN(k))]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_batch_equals_its_trials_alone(classes):
    x, y, queries = map(np.stack, zip(*(examples(classes, 25, seed=seed) for seed in range(4)), strict=True))
    batched = predictions(KNN(4), x.reshape(2, 2, 25, 3), y.reshape(2, 2, 25), queries[0], classes)
    alone = [predictions(KNN(4), *sample, queries[0], classes) for sample in zip(x, y, strict=True)]
    np.testing.assert_array_equal(batched.reshape(4, -1), alone)


def peak_memory(work):
    """The bytes that it adds to the process at most, whether torch, NumPy or numba asks for them."""

    def peak():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    try:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    except OSError:
        pytest.skip("needs Linux's record of a process's peak memory")
    before = peak()
    work()
    return peak() - before


def test_memory_is_bounded_whatever_trials_times_points_times_m():
    generator = torch.Generator().manual_seed(0)
    x, y = ESLMixture().sample(500, (20,), generator)
    model, queries = KNN(k=21).fit(x, y).model, ESLMixture().sample(2000, generator=generator)[0]
    model(queries[:5])
    assert peak_memory(lambda: model(queries)) < 10e6
    # The measure sees all the distances at once, which take 80 MB.
    assert peak_memory(lambda: torch.cdist(queries.expand(20, -1, -1), x)) > 40e6


def test_tied_distances_are_settled_in_bounded_memory():
    x, y, queries = examples(2, 2000, dim=10, grid=True, queries=10_000)
    predictions(KNN(3), x, y, queries[:100], 2)
    # All the distances at once would take 80 MB, even in float32.
    assert peak_memory(lambda: predictions(KNN(3), x, y, queries, 2)) < 30e6


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("classes", [0, 2, 5])
@pytest.mark.parametrize(("m", "dim"), [(300, 40), (2500, 2)])
@pytest.mark.parametrize("spoilt", ["shifted", "outliers", "clusters"])
def test_ruling_examples_out_in_float32_changes_no_vote(spoilt, m, dim, classes, metric):
    x, y, queries = examples(classes, m, dim, grid=True, queries=90)
    x[m // 2 :] = x[: m // 2]
    if spoilt == "outliers":
        x[1], x[2], queries[0] = 1e40, -1e12, 1e40
    else:
        x[:: 1 + (spoilt == "clusters")] += 1e6
        queries[::2] += 1e6
    x, y, queries = map(torch.from_numpy, (x, y, queries))
    distances = torch.cdist(queries, x, METRICS[metric], compute_mode="donot_use_mm_for_euclid_dist")
    for k, wanted in zip([1, 4], _vote(distances[None], y[None], [1, 4], classes), strict=True):
        found = KNN(k, metric=metric).fit(x, y, task=Task(classes)).model(queries)
        torch.testing.assert_close(found, wanted[0], atol=1e-10, rtol=0)


@pytest.mark.parametrize(("classes", "metric"), [(0, "euclidean"), (2, "manhattan"), (3, "chebyshev")])
@pytest.mark.parametrize("grid", [False, True])
def test_the_torch_path_equals_the_cpu_path(lazy_device, classes, metric, grid):
    x, y, queries = map(torch.from_numpy, examples(classes, 20, grid=grid, queries=15))
    x, y = x.view(2, 10, 3), y.view(2, 10)
    scores = KNN(4, metric=metric).fit(x.to(lazy_device), y).model(queries.to(lazy_device))
    assert scores.device.type == "lazy"
    torch.testing.assert_close(scores.cpu(), KNN(4, metric=metric).fit(x, y).model(queries))


def test_a_model_round_trips_through_its_state():
    x, y, queries = (torch.from_numpy(part) for part in examples(3, 20))
    model = KNN(4, metric="manhattan").fit(x.float(), y).model
    copy = Neighbours(**model.config())
    copy.load_state_dict(model.state_dict())
    assert torch.equal(copy(queries), model(queries))


def test_k_grows_as_a_power_of_m():
    assert [KNN(k=2, power=0.5).neighbours(m) for m in (1, 2, 100, 10_000)] == [1, 2, 20, 200]


@pytest.mark.parametrize("bad", [{"k": 0}, {"k": 2.5}, {"metric": "cosine"}, {"power": 1}])
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        KNN(**bad)


@pytest.mark.parametrize(
    ("distribution", "found"), [(NoisySine(), "real-valued targets"), (KGaussians(classes=3), "3 classes")]
)
def test_an_svm_refuses_the_tasks_that_knn_takes(distribution, found):
    message = f"HardSVM solves binary tasks, but this data has {found}"
    with pytest.raises(InputError, match=message):
        learning_curve(distribution, [KNN(), HardSVM()], [8], 2)
    with pytest.raises(InputError, match=message):
        HardSVM().fit(*distribution.sample(50, generator=torch.Generator().manual_seed(0)))
