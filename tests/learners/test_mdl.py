import itertools

import numpy as np
import pytest
import torch

from pacexp import InputError, bounds, learning_curve
from pacexp.classes import Codebook, DyadicTrees, RuleTable, kraft_sum
from pacexp.distributions import PolynomialTarget
from pacexp.learners import MDL

CENTRES = (torch.arange(8.0)[:, None] + 0.5) / 8
PENALTIES = {"mdl": bounds.mdl_gap, "textbook": bounds.mdl_gap_textbook, "none": lambda m, bits, _: 0 * bits}


def trees(depth):
    """Every word of the code, with the labels that it gives to the 2^depth cells."""
    found = {"00": [-1] * 2**depth, "01": [1] * 2**depth}
    for (left, a), (right, b) in itertools.product(trees(depth - 1).items() if depth else [], repeat=2):
        found[f"1{left}{right}"] = a + b
    return found


TREES = trees(3)


@pytest.mark.parametrize("depth", range(4))
def test_the_tree_code_is_prefix_free_with_the_kraft_sum_it_states(depth):
    words, code = list(trees(depth)), DyadicTrees(depth)
    assert code.kraft_sum == kraft_sum(words) == sum(2.0 ** -len(word) for word in words) < 1
    assert code.length_range == (min(map(len, words)), max(map(len, words)))


def test_words_decode_to_their_rules_and_rules_encode_to_their_shortest_words():
    code = DyadicTrees(3)
    for word, labels in list(TREES.items())[::23]:
        assert code.decode(word).predict(CENTRES).tolist() == labels
        assert code.encode(labels) == min((w for w, other in TREES.items() if other == labels), key=len)


@pytest.mark.parametrize(
    ("m", "penalty", "max_bits"),
    [(1, "mdl", None), (12, "none", None), (60, "none", 12), (60, "mdl", None), (300, "textbook", None)],
)
def test_it_finds_the_best_of_all_trees(m, penalty, max_bits):
    rng = np.random.default_rng(m)
    # Points fall on the cells' edges and outside [0, 1] too.
    x = rng.integers(-1, 18, (25, m)) / 16
    cells = np.clip(x * 8, 0, 7).astype(int)
    y = np.take_along_axis(rng.choice([-1, 1], (25, 8)), cells, -1) * rng.choice([-1, 1, 1, 1, 1], x.shape)
    words = sorted((word for word in TREES if len(word) <= (max_bits or 99)), key=len)
    bits, labels = np.array([len(word) for word in words]), np.array([TREES[word] for word in words], np.int8)
    objective = (labels[:, cells] != y).mean(-1).T + PENALTIES[penalty](m, bits, 0.05)

    code = DyadicTrees(3)
    learner = MDL(code, penalty=penalty, max_bits=max_bits)
    fit = learner.fit(x[..., None], y)
    lengths = fit.facts["description_bits"].numpy()
    assert lengths.tolist() == bits[objective.argmin(-1)].tolist()
    assert fit.facts["penalized_risk"].numpy() == pytest.approx(objective.min(-1))
    errors = (fit.model.predict(x[..., None]).numpy() != y).mean(-1)
    assert errors + PENALTIES[penalty](m, lengths, 0.05) == pytest.approx(objective.min(-1))
    rules = fit.model.predict(CENTRES)
    assert [len(code.encode(rule)) for rule in rules] == lengths.tolist()
    assert torch.equal(learner.fit(x[7, :, None], y[7]).model.predict(CENTRES), rules[7])


def test_it_finds_the_best_rule_of_a_codebook():
    rng = np.random.default_rng(0)
    table, words = np.array([[1, -1, 1], [-1, -1, -1], [1, 1, -1], [1, 1, 1]]), ["1110", "0", "110", "10"]
    x, y = rng.integers(3, size=(200, 10)), rng.choice([-1, 1], (200, 10))
    bits = np.array([len(word) for word in words])
    best = ((table[:, x] != y).mean(-1).T + bounds.mdl_gap(10, bits, 0.05)).argmin(-1)
    fit = MDL(Codebook(RuleTable(table), words)).fit(x[..., None], y)
    assert fit.model.predict([[0], [1], [2]]).tolist() == table[best].tolist()
    assert fit.facts["description_bits"].tolist() == bits[best].tolist()


def test_only_the_occam_bounds_apply_and_they_hold():
    result = learning_curve(PolynomialTarget(), MDL(DyadicTrees(5)), [200], 200)
    tested = result.audit.query("verdict != 'not_applicable'")
    assert set(tested["bound"]) == {"mdl", "mdl_textbook", "occam_binomial", "occam_kl"}
    assert set(tested["verdict"]) == {"consistent"}
    trials = result.trials
    assert trials["zero_one/bound/mdl"].to_numpy() == pytest.approx(trials["penalized_risk"].to_numpy())


TWO_RULES = RuleTable([[0, 1], [1, 1]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Codebook(TWO_RULES, ["1", "10"]), "prefix-free, but '10' begins with '1'"),
        (lambda: Codebook(TWO_RULES, ["0", "0"]), "prefix-free"),
        (lambda: kraft_sum(["0", "1", "00"]), "Kraft's sum is 1.25"),
        (lambda: Codebook(TWO_RULES, [0, 10]), "quoted strings"),
        (lambda: Codebook(TWO_RULES, ["0"]), "each of the 2 rules"),
        (lambda: DyadicTrees(depth=13), "at most 12"),
        (lambda: DyadicTrees(1).decode("1100000"), "one tree of depth at most 1"),
        (lambda: DyadicTrees(1).decode("000"), "one tree"),
        (lambda: MDL(["0", "1"]), "DyadicTrees or a Codebook"),
        (lambda: MDL(max_bits=1), "at least 2"),
        (lambda: MDL().fit([[0.0, 1.0]], [1]), "dimension 1"),
    ],
)
def test_bad_codes_are_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_code_whose_kraft_sum_passes_1_is_refused():
    class Cheap(DyadicTrees):
        kraft_sum = 1.5

    with pytest.raises(InputError, match=r"Kraft's sum is 1\.5"):
        MDL(Cheap())
