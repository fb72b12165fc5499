"""Sum a result up in the few lines that answer the question which its run asked."""

import pandas as pd

from pacexp._core.wording import counted
from pacexp.report.description import bound_label
from pacexp.report.selection import (
    can_rank_bounds,
    declarations,
    loss_title,
    series_name,
    studies,
    trivial_risk,
    unranked_bounds,
)
from pacexp.report.tables import Row, risk_text, shown_keys, upper_bounds
from pacexp.store.data import ResultData

#: A curve is summed up by its last point along these keys.
_PROGRESS = ("m", "step")


def leading_notes(result: ResultData) -> list[str]:
    """Return the notes that are the answer: a certificate's statement, a verdict or a sample size."""
    if "runs" in result.info or "studies" in result.info:
        return []
    if certificate := result.documents.get("certificate"):
        return [note for note in result.notes if note in certificate.get("statement", ())]
    # Many sample sizes are given in the table `examples_needed`, which the notes only explain.
    sized = "answers" in result.tables and "examples_needed" not in result.tables
    return result.notes if sized or "refutation" in result.documents else []


def headline(result: ResultData) -> list[str]:
    """Return the protocol's own answer if it has one, and otherwise each study's risk."""
    if notes := leading_notes(result):
        return notes
    if "correlations" in result.tables and "runs" not in result.info:
        return _best_measure(result.tables["correlations"])
    return [
        f"{study}: {line}" if study else line for study, part in studies(result) for line in _risk_lines(part)
    ]


def _best_measure(correlations: pd.DataFrame) -> list[str]:
    ranked = correlations.dropna(subset="kendall_tau").sort_values(
        "kendall_tau", ascending=False, kind="stable"
    )
    if ranked.empty or (best := ranked.iloc[0])["kendall_tau"] <= 0:
        return ["No measure has a positive Kendall's τ with the gap."]
    names = " and ".join(ranked["measure"][ranked["kendall_tau"] == best["kendall_tau"]].unique())
    return [
        f"The highest Kendall's τ with the gap is {best['kendall_tau']:.2f}, for {names}, over "
        f"{counted(int(best['networks']), 'network')}. That is a correlation, and bounds nothing."
    ]


def _risk_lines(part: ResultData) -> list[str]:
    """Give the test risk, under the first loss, at the end of the one curve or at the extremes of several."""
    rows = part.select({"quantity": "test_risk"}).summary.dropna(subset="mean")
    if rows.empty:
        return []
    loss, keys = rows["loss"].iloc[0], shown_keys(part)
    ends = rows[rows["loss"] == loss].sort_values([key for key in _PROGRESS if key in keys], kind="stable")
    others = [key for key in keys if key not in _PROGRESS]
    ends = ends.drop_duplicates(others, keep="last") if others else ends.tail(1)
    low, high = (ends.sort_values("mean", kind="stable").to_dict("records")[end] for end in (0, -1))

    def point(row: Row) -> Row:
        return {key: row[key] for key in keys if pd.notna(row[key])}

    def risk(row: Row) -> str:
        return risk_text(row["mean"]) + (f" ({series_name(point(row))})" if point(row) else "")

    averaged = ends["trials"].max() > 1
    subject = f"Under the {loss_title(part, loss)}, the {'mean ' if averaged else ''}test risk"
    if len(ends) > 1:
        return [f"{subject} ranges from {risk(low)} to {risk(high)}."]
    lines = [f"{subject} is {risk(low)}."]
    if part.info.get("tightest", True) and (bounds := _bound_line(part, point(low), loss, low["trials"])):
        lines.append(bounds)
        if averaged:
            lines.append(f"These are means over {low['trials']:,} trials, not a certificate for one model.")
    return lines


def _bound_line(part: ResultData, point: Row, loss: str, trials: int) -> str:
    """Name the tightest upper bound on one sample's risk, or a fixed one if the trials cannot rank them."""
    here = part.select(point | {"loss": loss})
    audit = here.audit[(here.audit["verdict"] != "not_applicable") & (here.audit["mode"] != "EXP")]
    upper = upper_bounds(
        {row["quantity"]: row for row in here.summary.to_dict("records")}, audit.to_dict("records")
    )
    if not upper or any(row["verdict"] == "violated" for row in upper):
        return ""
    if len(upper) > 1 and can_rank_bounds(part, min(row["trials"] for row in upper)):
        shown = min(upper, key=lambda row: row["value"])
        subject = "The tightest bound on a single trial's risk"
    else:
        name = unranked_bounds([row["bound"] for row in upper], declarations(here))[0]
        shown = next(row for row in upper if row["bound"] == name)
        subject = "The textbook's bound" if shown["textbook"] else "One bound on it"
    vacuous = ", which says nothing" if shown["value"] >= trivial_risk(part, loss) else ""
    verb = "averages" if trials > 1 else "is"
    return f"{subject} {verb} {risk_text(shown['value'])}{vacuous}: {bound_label(shown)}."
