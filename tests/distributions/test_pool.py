import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, SubsetRandomSampler, TensorDataset, WeightedRandomSampler

from pacexp import InputError, draw_test, draw_training, learning_curve
from pacexp.distributions import Pool
from pacexp.learners import KNN, LeastSquares
from pacexp.losses import Loss

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(256, size=(70, 2, 3), dtype=np.uint8)
Y = np.array(["cat", "dog", "owl"])[X[:, 0, 0] // 86]
TRAIN, TEST = (X[:40], Y[:40]), (X[40:], Y[40:])


def test_a_sample_repeats_no_row_and_holds_no_test_row():
    x, y = draw_training(Pool(TRAIN, TEST), 40, trials=3)
    assert x.shape == (3, 40, 2, 3) and not torch.equal(x[0], x[1])
    for rows in x:
        assert sorted(rows.flatten(1).tolist()) == sorted(X[:40].reshape(40, -1).tolist())
    assert torch.equal(y, (x[..., 0, 0] // 86).long())
    with pytest.raises(InputError, match="40 training rows, too few for m = 41"):
        learning_curve(Pool(TRAIN, TEST), KNN(), [41], 2)


def test_the_risk_is_that_on_the_test_rows_with_its_error():
    neighbours = pytest.importorskip("sklearn.neighbors")
    result = learning_curve(Pool(TRAIN, TEST), KNN(1), [40], 2)
    flat = X.reshape(70, -1).astype(float)
    error = 1 - neighbours.KNeighborsClassifier(1).fit(flat[:40], Y[:40]).score(flat[40:], Y[40:])
    assert result.trials["zero_one/test_risk"].tolist() == pytest.approx([error] * 2)
    assert result.trials["zero_one/test_risk_error"][0] == pytest.approx(
        (error * (1 - error) / 30) ** 0.5, rel=0.15
    )
    assert "zero_one/bayes_risk" not in result.trials


def test_every_test_sample_is_made_of_test_rows():
    x, _ = draw_test(Pool(TRAIN, TEST), 10)
    assert {tuple(row) for row in x.flatten(1).tolist()} < {
        tuple(row) for row in X[40:].reshape(30, -1).tolist()
    }
    values = X[:, 1, 1] + RANDOM.random(70)
    absolute = Loss("absolute", lambda score, y: (score - y).abs())
    pool = Pool((X[:40], values[:40]), (X[40:], values[40:] + 100))
    trials = learning_curve(pool, LeastSquares(), [30], 2, losses=[absolute]).trials
    assert trials["absolute/test_risk"].tolist() == pytest.approx([100] * 2, abs=1)


def test_label_noise_reaches_the_samples_and_the_test_risk():
    pool = Pool(TRAIN, TEST, label_noise=0.3)
    x, y = draw_training(pool, 40, trials=200)
    shifts = ((y - x[..., 0, 0] // 86) % 3).flatten().long().bincount() / 8000
    assert shifts.tolist() == pytest.approx([0.7, 0.15, 0.15], abs=0.025)
    nodes = pool.nodes()
    wrong = nodes.y != (nodes.x[:, 0] // 86)
    assert float((nodes.weights * wrong).sum()) == pytest.approx(0.3)


def test_arrays_files_data_sets_and_loaders_give_the_same_pool(tmp_path):
    y = X[:, 0, 0] // 86
    np.savez(tmp_path / "all.npz", X_train=X[:40], y_train=y[:40, None], X_test=X[40:], y_test=y[40:, None])
    rows = TensorDataset(torch.from_numpy(X), torch.from_numpy(y))
    shuffled = DataLoader(TensorDataset(*rows[:40]), 7, shuffle=True, drop_last=True)
    pools = [
        Pool((X[:40], y[:40]), (X[40:], y[40:])),
        Pool(tmp_path / "all.npz"),
        Pool(TensorDataset(*rows[:40]), TensorDataset(*rows[40:])),
        Pool(shuffled, DataLoader(rows, 4, sampler=SubsetRandomSampler(range(40, 70)))),
    ]
    assert len({repr(pool) for pool in pools}) == 1


class Augmented(Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        return torch.randn(2, 3), index % 2


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (TRAIN, None, "needs test"),
        (TRAIN, TRAIN, "the training set itself"),
        (TRAIN, (X[40:, 0], Y[40:]), r"shape \(2, 3\), and test's \(3,\)"),
        (TRAIN, (X[40:], Y[41:]), "one label for each"),
        (TRAIN, (X[40:], np.arange(30)), "are text"),
        (Augmented(), TEST, "random transforms"),
        (DataLoader(Augmented(), sampler=WeightedRandomSampler([1] * 20, 20)), TEST, "each example once"),
        ("absent.npz", TEST, "no file absent.npz"),
    ],
)
def test_what_would_give_a_wrong_risk_is_refused(train, test, message):
    with pytest.raises(InputError, match=message):
        Pool(train, test)


def test_test_rows_that_copy_training_rows_are_refused_or_dropped():
    test = X[35:], Y[35:]
    with pytest.raises(InputError, match="copies=drop"):
        Pool(TRAIN, test)
    assert torch.equal(Pool(TRAIN, test, copies="drop").nodes().x, Pool(TRAIN, TEST).nodes().x)
    assert len(Pool(TRAIN, test, copies="independent").nodes().x) == len(X) - 35
