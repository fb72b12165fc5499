import numpy as np
import pytest
import torch

from pacexp import InputError, NotApplicable, learning_curve
from pacexp.bounds import bound
from pacexp.distributions import TwoGaussians
from pacexp.facts import VOCABULARY, Facts, Unavailable, derived
from pacexp.learners import LeastSquares


@pytest.fixture(autouse=True)
def _restore_vocabulary():
    before = dict(VOCABULARY)
    yield
    VOCABULARY.clear()
    VOCABULARY.update(before)


def test_a_known_fact_cannot_read_the_data():
    @derived(observed=False)
    def peeking(y):
        "A prior chosen from the labels."
        return y

    with pytest.raises(NotApplicable, match="needs y"):
        Facts({"m": 3}).observe({"y": 1})["peeking"]


def test_known_and_observed_facts_never_share_a_name():
    with pytest.raises(InputError, match="known before the data"):
        Facts({}).observe({"radius": 1.0})
    with pytest.raises(InputError, match="observed in the data"):
        Facts({"errors": 0})
    with pytest.raises(InputError, match="both known"):
        Facts({"mine": 1}).observe({"mine": 2})


def test_a_known_fact_is_derived_once_for_each_loss_it_depends_on():
    calls = []

    @derived(observed=False)
    def costly(loss):
        "Something slow."
        calls.append(loss)
        return len(loss)

    facts = Facts({})
    values = [facts.observe({}).under(loss)["costly"] for loss in ("hinge", "squared", "hinge")]
    assert (values, calls) == ([5, 7, 5], ["hinge", "squared"])


def test_a_refusal_carries_its_reason_to_the_bound():
    declared = bound(mode="HP", needs=["exact_erm"], name="mine")(lambda radius: radius)
    with pytest.raises(NotApplicable, match="it is unbounded"):
        declared.evaluate(Facts({"exact_erm": True, "radius": Unavailable("it is unbounded")}))
    with pytest.raises(NotApplicable, match=r"exact_erm .* does not hold"):
        declared.evaluate(Facts({"exact_erm": False, "radius": 1.0}))


@pytest.mark.parametrize("name", ["gap", "radius", "w_norm", "sup_gap"])
def test_a_shipped_fact_cannot_be_redefined(name):
    def mine(m):
        return 0.0

    mine.__name__, shipped = name, VOCABULARY[name]
    with pytest.raises(InputError, match=f"{name} .* is a shipped fact"):
        derived(observed=True)(mine)
    assert VOCABULARY[name] is shipped


def test_a_users_fact_is_refused_if_the_shipped_one_is_imported_later():
    shipped = VOCABULARY.pop("gap")

    @derived(observed=True)
    def gap(m):
        return 0.0

    derived(observed=True)(shipped.derive)
    with pytest.raises(InputError, match=r"gap .* is a shipped fact"):
        Facts({})
    assert VOCABULARY["gap"] == shipped
    assert Facts({"m": 3})["m"] == 3


def test_a_users_fact_can_be_defined_again():
    for value in (1, 2):

        @derived(observed=False)
        def mine(value=value):
            return value

    assert Facts({})["mine"] == 2


def audited(declared, learner=None, **more):
    learner = learner or LeastSquares()
    return learning_curve(TwoGaussians(), learner, [8], 40, bounds=[declared], **more)


def test_a_misspelt_fact_gets_the_near_name():
    (reason,) = audited(bound(mode="HP", name="mine")(lambda emprical_risk: 1.0)).audit["reason"]
    assert "did you mean empirical_risk?" in reason and "learner" not in reason
    with pytest.warns(UserWarning, match="did you mean delta"):
        bound(mode="HP", name="mine")(lambda m, detla=0.05: 1.0)
    with pytest.raises(InputError, match="did you mean excess_risk"):
        audited("margin", record=["exces_risk"])


@pytest.mark.parametrize("no", [False, np.False_, torch.tensor(False), np.array([True, False]), None])
def test_a_false_premise_of_any_type_rules_a_bound_out(no):
    class Inexact(LeastSquares):
        def facts(self, m, dim, task):
            return super().facts(m, dim, task) | {"exact_erm": no}

    assert audited("vc_excess", Inexact()).audit["verdict"].item() == "not_applicable"


def test_a_premise_that_fails_in_some_trials_makes_those_trivial():
    @derived(observed=True)
    def fitted(errors):
        return errors == 0

    def formula(errors):
        return np.where(errors == 0, 0.9, np.nan)

    trials = audited(bound(mode="HP", needs=["fitted"])(formula)).trials
    exact = trials["zero_one/empirical_risk"] == 0
    assert 0 < exact.sum() < 40
    assert trials["zero_one/bound/formula"].tolist() == np.where(exact, 0.9, np.inf).tolist()
    lower = audited(bound(mode="LOW", needs=["fitted"])(formula)).audit
    assert lower["verdict"].item() == "not_applicable"
