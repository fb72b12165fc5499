"""Define the names that runs and their readers share: the tables' columns, the modes of bounds, and verdicts.

It imports nothing heavy, so a finished run can be read without torch.
"""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

STATISTICS = ["mean", "stderr", "q05", "median", "q95", "trials"]
AUDIT_COLUMNS = [
    *("bound", "title", "loss", "quantity", "mode", "textbook", "verdict", "reason", "audited"),
    *("trials", "violations", "violation_rate", "delta", "p_value", "tightness"),
]

MODES = {
    "HP": "holds with probability at least 1 − δ over the sample",
    "EXP": "holds for the mean over samples",
    "SURE": "holds on every sample",
    "LOW": "a lower bound on the mean over samples, on its hard family",
    "EXACT": "equals the mean over samples",
    "ASY": "a limit as m grows, not a bound at finite m",
}
UPPER_MODES = ("HP", "EXP", "SURE")
#: The quantities whose bounds give a bound on the risk, each with the fact to add to the formula.
BASELINES = {"risk": None, "gap": "empirical_risk", "supremum": "empirical_risk", "excess": "best_risk"}
#: The quantities that may be estimates, with their standard errors in NAME_error.
ESTIMATED = ("test_risk", "bayes_risk", "best_risk")
#: The quantities that inherit the error of an estimated true risk.
FROM_TEST_RISK = ("test_risk", "excess_risk", "estimation_error")

#: With fewer trials than this, a mean is neither tested nor used to rank bounds.
LEAST_TRIALS_FOR_MEANS = 30
#: The chance that a run whose bounds are all true reports any of them violated.
FALSE_ALARM = 1e-3
#: What is kept of a bound: its value, the formula's value without the baseline, or why it has neither.
KINDS = ("bound", "slack", "reason")


class Column(NamedTuple):
    """Names one number of a trial. `loss` is empty where none matters, and `kind` unless `name` is a bound.

    >>> column = Column("margin", "zero_one", "bound")
    >>> column.label, column.quantity, Column.parse(column.label) == column
    ('zero_one/bound/margin', 'bound/margin', True)
    """

    name: str
    loss: str = ""
    kind: str = ""

    @property
    def quantity(self) -> str:
        """Return its entry in the summary's column `quantity`."""
        return f"{self.kind}/{self.name}" if self.kind else self.name

    @property
    def label(self) -> str:
        """Return its heading in the table of trials."""
        return f"{self.loss}/{self.quantity}" if self.loss else self.quantity

    @classmethod
    def of(cls, quantity: str, loss: str = "") -> "Column":
        """Build the column that has this `quantity`."""
        kind, slash, name = quantity.partition("/")
        return cls(name, loss, kind) if slash and kind in KINDS else cls(quantity, loss)

    @classmethod
    def parse(cls, label: str) -> "Column":
        """Build the column that has this `label`."""
        loss, slash, quantity = label.partition("/")
        return cls.of(quantity, loss) if slash and loss not in KINDS else cls.of(label)


def judge(audit: "pd.DataFrame") -> "pd.DataFrame":
    """Mark as violated the rows whose p-value passes Bonferroni's correction over the tested rows."""
    p_values = audit["p_value"].astype(float)
    failed = p_values <= FALSE_ALARM / max(1, p_values.notna().sum())
    audit = audit.copy()
    for index, row in audit[failed].iterrows():
        evidence = f"fails in {row['violations']} of {row['trials']} trials"
        if row["mode"] not in ("HP", "SURE"):
            evidence = f"the mean of {row['audited']} over {row['trials']} trials is on the wrong side"
        chance = f"= {row['p_value']:.2g}" if row["p_value"] >= 1e-99 else "< 1e-99"
        audit.loc[index, ["verdict", "reason"]] = "violated", f"{evidence} (p {chance})"
    return audit
