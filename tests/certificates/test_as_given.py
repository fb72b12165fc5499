"""A user's inputs, labels and models pass through untouched, in certificates and in learning curves."""

import copy
import io
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch import nn
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset, WeightedRandomSampler

from pacexp import InputError, RiskLogger, certify, certify_model, evaluate, learning_curve
from pacexp.data import load_predictor
from pacexp.distributions import Pool, Table
from pacexp.learners import (
    EstimatorLearner,
    FunctionLearner,
    HeldOut,
    LeastSquares,
    Logistic,
    Mapped,
    ModuleLearner,
    PACBayes,
    PickToLearn,
)

RANDOM, N = np.random.default_rng(0), 240
X = torch.tensor(RANDOM.normal(size=(N, 4)), dtype=torch.float32)
Y = (X[:, 0] + 0.5 * X[:, 1] > 0).long()
IDS = torch.tensor(RANDOM.integers(300, 340, size=(N, 5)))
ODD = IDS[:, 0] % 2
TEXTS = [f"{'good' if odd else 'bad'} film {index}" for index, odd in enumerate(ODD)]
WORDS = np.array(["no", "yes"])[ODD]


def counted(*arguments, **keywords):
    certificate = certify_model(*arguments, **keywords).documents["certificate"]
    return certificate["errors"], certificate["n"]


def held_out_rows(result):
    return (pd.read_csv(io.BytesIO(result.files["split.csv"]))["part"] == "held-out").to_numpy()


def risk_of(distribution, learner, m):
    return learning_curve(distribution, learner, [m], 2, bounds=[]).trials["zero_one/test_risk"].mean()


class Tokens(nn.Module):
    """It takes keywords, insists on whole ids, and answers as Hugging Face's models do."""

    def __init__(self, dtype=torch.float32, **options):
        super().__init__()
        self.scores = nn.Embedding(340, 2, dtype=dtype, padding_idx=0, **options)

    def forward(self, input_ids, mask=None):
        scores = self.scores(input_ids)
        return SimpleNamespace(logits=scores[:, 0] if mask is None else (scores * mask[..., None]).sum(1))


class Indexing(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Parameter((torch.arange(340) % 2 - 0.5).bfloat16())

    def forward(self, ids):
        return self.scores[ids.long()[:, 0]]


def test_whole_numbers_are_never_rounded():
    assert counted(Indexing(), IDS, ODD) == (0, N)
    assert counted(Indexing(), pd.DataFrame(IDS.numpy()), ODD) == (0, N)
    with pytest.raises(InputError, match="would round"):
        certify_model(nn.Linear(5, 2).bfloat16(), IDS, ODD)


def test_inputs_are_cast_only_for_a_module_that_fails_on_them():
    seen = set()

    class Watching(nn.Module):
        def forward(self, x):
            seen.add(x.dtype)
            return x.flatten(1)[:, :2].float()

    for dtype in (torch.uint8, torch.bfloat16, torch.float64):
        seen.clear()
        certify_model(Watching(), (X.abs() * 50).to(dtype), Y)
        assert seen == {dtype}
    layer = nn.Linear(4, 2)
    assert counted(layer, X.bfloat16(), Y)[0] == (layer(X.bfloat16().float()).argmax(1) != Y).sum()


def padded(items):
    rows, labels = zip(*items, strict=True)
    ids = nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return {"input_ids": ids, "mask": ids > 0, "labels": torch.stack(labels)}


RAGGED = [
    (torch.cat([row, row.flip(0)])[: 4 + index // 40], label)
    for index, (row, label) in enumerate(zip(IDS, ODD, strict=True))
]


def test_loaders_of_dicts_and_of_padded_batches_are_counted_as_their_own_batches_are():
    model, loader = Tokens(), DataLoader(RAGGED, 16, collate_fn=padded, shuffle=True, drop_last=True)
    batch = padded(RAGGED)
    wrong = int((model(batch["input_ids"], batch["mask"]).logits.argmax(1) != ODD).sum())
    assert counted(model, loader) == counted(model, batch) == (wrong, N)

    class Unmasked(Tokens):
        def forward(self, input_ids, mask):
            return (self.scores(input_ids) + torch.tensor([0, 1.0])).sum(1)

    with pytest.raises(InputError, match="padding that is not masked"):
        certify_model(Unmasked(), loader)


def test_a_sampler_must_cover_its_data_set_or_be_one_fixed_subset():
    data, model = TensorDataset(X, Y), nn.Linear(4, 2)
    wrong = model(X).argmax(1) != Y
    assert counted(
        model, DataLoader(data, batch_sampler=[[0, 5], *map(list, np.split(np.arange(N), 4))])
    ) == (wrong.sum(), N)
    assert counted(model, DataLoader(data, 8, sampler=SubsetRandomSampler(range(50)))) == (
        wrong[:50].sum(),
        50,
    )
    with pytest.raises(InputError, match="each example once"):
        certify_model(
            model, DataLoader(data, 8, sampler=WeightedRandomSampler(1.0 + Y, 100, replacement=False))
        )


def test_exported_and_compiled_modules_make_the_errors_of_their_source():
    source = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2)).eval()
    exported = torch.export.export(source, (X[:5],), dynamic_shapes=({0: torch.export.Dim("rows")},))
    for model in (exported, exported.module(), torch.compile(source, backend="eager")):
        assert counted(model, X, Y) == ((source(X).argmax(1) != Y).sum(), N)


def test_a_module_that_changes_its_weights_as_it_is_evaluated_is_left_bit_for_bit():
    class Merging(nn.Linear):
        def train(self, mode=True):
            if self.training != mode:
                self.weight.data += -0.1 if mode else 0.1
            return super().train(mode)

    for model, x in ((Merging(4, 2), X), (Tokens(max_norm=0.1), IDS)):
        before = copy.deepcopy(model.state_dict())
        certify_model(model, x, Y)
        torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
        assert model.training


@pytest.mark.parametrize("generator", [None, torch.Generator().manual_seed(0)], ids=["global", "own"])
def test_a_model_that_draws_its_weights_at_each_call_is_certified_at_its_mean_error(generator):
    """False alarms: below 1 in 1000."""

    class Drawing(nn.Module):
        def forward(self, x):
            return x[:, 0] * (1 + 1.3 * torch.randn((), generator=generator))

    class Predicting:
        def predict(self, x):
            return (Drawing()(torch.tensor(x)) > 0).long()

    low, high = stats.binom.interval(0.9997, N, stats.norm.cdf(-1 / 1.3))
    for model in (Drawing(), Predicting()):
        assert low <= counted(model, X, (X[:, 0] > 0).long())[0] <= high


def test_a_predict_that_gives_probabilities_is_cut_at_a_half():
    fitted = LogisticRegression().fit(X[:40, :1], Y[:40])
    wrong = (fitted.predict(X[:, :1]) != Y.numpy()).sum()
    for predict in (fitted.predict_proba, lambda x: fitted.predict_proba(x)[:, 1]):
        assert counted(SimpleNamespace(predict=predict), X[:, :1], Y) == (wrong, N)


def test_a_callers_autocast_changes_nothing(tmp_path):
    model, x = nn.Sequential(nn.Linear(4, 1), nn.Tanh()), X + 100
    model[0].weight.data, model[0].bias.data = torch.tensor([[1.0, 0.5, 0, 0]]), torch.tensor([-150.0])
    with torch.autocast("cpu", torch.bfloat16):
        assert ((model(x)[:, 0] >= 0) != Y).sum() > 10
        line = RiskLogger(tmp_path, test=(x[120:], Y[120:])).log(model, x[:120], Y[:120], 0)
        assert (counted(model, x, Y)[0], line["empirical_risk"], line["test_risk"]) == (0, 0, 0)


TOKENS = ModuleLearner(Tokens, steps=30, lr=0.3)
BAG_OF_WORDS = EstimatorLearner(make_pipeline(CountVectorizer(), LogisticRegression(C=100)))
COUNTS = sparse.csr_matrix(CountVectorizer().fit_transform(TEXTS))


@pytest.mark.parametrize(
    ("inputs", "learner"),
    [
        (IDS, TOKENS),
        (
            IDS.numpy().astype(np.int16),
            ModuleLearner(lambda: Tokens(torch.bfloat16, sparse=True), steps=30, lr=0.3),
        ),
        ({"input_ids": IDS, "mask": (torch.arange(5) == 0).expand(N, 5)}, HeldOut(TOKENS, 0.05)),
        (TEXTS, BAG_OF_WORDS),
        (TEXTS, PickToLearn(BAG_OF_WORDS, rounds=3)),
        (TEXTS, Mapped(lambda texts: [[len(text.split()[0])] for text in texts], Logistic())),
        (COUNTS, EstimatorLearner(MultinomialNB())),
    ],
    ids=["ids", "bfloat16", "dict", "texts", "picked texts", "mapped texts", "sparse"],
)
def test_inputs_of_any_kind_train_in_a_certificate_and_in_a_curve(inputs, learner):
    def part(rows):
        return {key: each[rows] for key, each in inputs.items()} if isinstance(inputs, dict) else inputs[rows]

    result = certify(inputs, WORDS, learner)
    predictor, certificate = (
        load_predictor(result.files["predictor.npz"], allow_pickle=True),
        result.documents["certificate"],
    )
    assert certificate["errors"] == (predictor.predict(inputs) != WORDS)[held_out_rows(result)].sum() < 5
    assert not predictor.model.form.sources
    pool = Pool((part(slice(180)), WORDS[:180]), (part(slice(180, None)), WORDS[180:]))
    assert risk_of(pool, learner, 180) < 0.07
    assert (learner.fit(inputs, WORDS).model.predict(inputs) != WORDS).mean() < 0.05


def test_padded_batches_train_and_are_evaluated():
    loader = DataLoader(RAGGED, 16, collate_fn=padded)
    result = certify(loader, learner=ModuleLearner(Tokens, epochs=3, batch_size=32))
    module = load_predictor(result, allow_pickle=True).model.module
    batch = padded(RAGGED)
    wrong = module(batch["input_ids"], batch["mask"]).logits.argmax(1) != batch.pop("labels")
    assert result.documents["certificate"]["errors"] == wrong.numpy()[held_out_rows(result)].sum()
    sample = {key: each[:100] for key, each in batch.items()}
    trial = evaluate(
        module, sample, ODD[:100], test=DataLoader(RAGGED[100:], 16, collate_fn=padded)
    ).trials.iloc[0]
    assert trial["zero_one/test_risk"] == pytest.approx(wrong[100:].double().mean())


def test_a_learner_that_needs_numbers_says_so_of_texts():
    for learner, cause in ((Logistic(), "Mapped"), (PACBayes(TOKENS), "one array")):
        with pytest.raises(InputError, match=cause):
            certify(TEXTS, WORDS, learner)
    assert certify(IDS, ODD, PACBayes(TOKENS), holdout=0).documents["certificate"]["upper"] <= 1


@pytest.mark.parametrize("columns", [(["dose"], ["site"]), ([1], [0])], ids=["names", "positions"])
def test_a_pipeline_gets_a_tables_own_columns_beside_a_learner_that_gets_them_preprocessed(columns, tmp_path):
    table = pd.DataFrame({"site": RANDOM.choice(["north", "east", "west"], N), "dose": X[:, 0].numpy()})
    table["cured"] = np.where(table["dose"] + (table["site"] == "east") > 0, "yes", "no")
    steps = ColumnTransformer(
        [("numbers", StandardScaler(), columns[0]), ("text", OneHotEncoder(), columns[1])]
    )
    pipeline = make_pipeline(steps, LogisticRegression(C=100))
    table[:160].to_csv(tmp_path / "train.csv")
    table[160:].to_csv(tmp_path / "test.csv")

    result = certify(table, "cured", EstimatorLearner(pipeline))
    held, features = held_out_rows(result), table[["site", "dose"]]
    own = pipeline.fit(features[~held], table["cured"][~held]).predict(features)
    assert load_predictor(result, allow_pickle=True).predict(table).tolist() == own.tolist()
    learners = {"pipeline": EstimatorLearner(pipeline), "ours": Logistic(1e-4)}
    for source in (Table(table, "cured"), Pool(tmp_path / "train.csv", tmp_path / "test.csv")):
        risks = (
            learning_curve(source, learners, [140], 2, bounds=[])
            .trials.groupby("learner")["zero_one/test_risk"]
            .mean()
        )
        assert len(risks) == 2 and risks.max() < 0.05


def test_a_pipeline_that_cannot_read_text_gets_the_table_preprocessed():
    table = pd.DataFrame({"site": WORDS, "dose": X[:, 0].numpy(), "cured": ODD.numpy()})
    learner = EstimatorLearner(make_pipeline(StandardScaler(), LogisticRegression()))
    assert certify(table, "cured", learner).documents["certificate"]["errors"] == 0


@pytest.mark.parametrize("labels", [(1, 2), (2, 1), ("rare", "usual")])
def test_an_estimator_gets_the_users_labels(labels):
    y = np.where(X[:, 0] + X[:, 2] > 1.5, *labels)
    x, estimator = X[:, :2].numpy(), LogisticRegression(class_weight={labels[0]: 10})
    own = 1 - copy.deepcopy(estimator).fit(x[:140], y[:140]).score(x[140:], y[140:])
    assert risk_of(
        Pool((x[:140], y[:140]), (x[140:], y[140:])), EstimatorLearner(estimator), 140
    ) == pytest.approx(own)


def test_a_frozen_backbone_keeps_its_statistics_and_a_loaded_one_trains():
    backbone = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8))
    frozen = nn.Sequential(copy.deepcopy(backbone).requires_grad_(False).eval(), nn.Linear(8, 1))
    loaded = nn.Sequential(backbone, nn.Linear(8, 1)).eval()
    for module, moves in ((frozen, False), (copy.deepcopy(frozen).eval(), False), (loaded, True)):
        trained = ModuleLearner(module, steps=3).fit(X + 3, Y).model.module
        assert bool(trained[0][1].running_mean.any()) == moves


SCRIPT = """
import sys, numpy as np
from torch import nn
from pacexp import certify
from pacexp.learners import ModuleLearner

class Net(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.layer = nn.utils.parametrizations.weight_norm(nn.Linear(dim, 1))
    def forward(self, x):
        return self.layer(x.tanh())

x = np.random.default_rng(0).normal(size=(200, 2))
open(sys.argv[1], "wb").write(certify(x, x[:, 0] > 0, ModuleLearner(Net, steps=60)).files["predictor.npz"])
"""


def test_a_parametrised_class_of_the_users_script_loads_in_another_process(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / "predictor.npz"], check=True)
    assert load_predictor(tmp_path, allow_pickle=True).predict([[-2.0, 0], [2.0, 0]]).tolist() == [
        False,
        True,
    ]


@pytest.mark.filterwarnings("ignore:.*jit")
def test_a_traced_module_is_saved_and_other_layouts_of_the_same_numbers_count_alike():
    layer = nn.Linear(4, 2)
    result = certify(X, Y, FunctionLearner(lambda x, y, seed: torch.jit.trace(copy.deepcopy(layer), x[:2])))
    assert load_predictor(result, allow_pickle=True).predict(X).tolist() == layer(X).argmax(1).tolist()
    assert (
        counted(layer, X.to_sparse(), Y) == counted(layer, X.numpy().astype(">f4"), Y) == counted(layer, X, Y)
    )


def test_the_split_file_marks_the_rows_that_a_wrapper_held_out():
    result = certify(X[:, 1:], Y, HeldOut(LeastSquares()), holdout=0)
    held, certificate = held_out_rows(result), result.documents["certificate"]
    wrong = load_predictor(result).predict(X[:, 1:].numpy()) != Y.numpy()
    assert (certificate["n"], certificate["errors"]) == (held.sum(), wrong[held].sum())


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (np.arange(N) % 30, 30),
        (np.arange(N) % 3 / 2, 3),
        (300 + 7 * np.arange(N) % 100, 0),
        (np.arange(16) * 0.7, 0),
    ],
)
def test_a_table_and_a_pool_decide_the_task_alike(y, classes):
    x = X[: len(y)].numpy()
    assert Table(x, y).task.classes == Pool((x[4:], y[4:]), (x[:4], y[:4])).task.classes == classes


def test_whole_numbers_that_could_be_classes_or_counts_need_an_answer():
    y = np.r_[np.arange(30), np.zeros(N - 30, int)]
    with pytest.raises(InputError, match="regression=true"):
        Table(X.numpy(), y)
    assert Table(X.numpy(), y, regression=True).task.classes == 0
