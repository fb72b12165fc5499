import pytest

from pacexp import InputError, NotApplicable
from pacexp.bounds import bound
from pacexp.facts import VOCABULARY, Facts, Unavailable, derived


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
