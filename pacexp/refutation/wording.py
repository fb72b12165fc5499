"""A refutation's findings in words."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from pacexp._core.wording import counted
from pacexp.refutation.cases import OUT_OF_TIME, TOO_DEAR
from pacexp.refutation.evidence import POWER


def _sizes(sizes: Iterable[int]) -> str:
    least, *_, most = sorted([*sizes] * 2)
    return f"at m = {least:,}" if least == most else f"from m = {least:,} to {most:,}"


def _evidence(document: dict[str, Any], audited: str) -> str:
    case, mode = document["worst_case"], document["mode"]
    interval = f"[{case['rate_low']:.3g}, {case['rate_high']:.3g}]"
    side = "below" if mode == "LOW" else "above"
    rate = (
        f"the {audited} is {side} it in {case['violations']:,} of {case['trials']:,} fresh trials, a rate of "
        f"{case['violation_rate']:.3g} with the exact 95% interval {interval}"
    )
    if mode in ("HP", "SURE"):
        return f"{rate}, where it allows {case['delta'] if mode == 'HP' else 0:g}"
    means = f"the mean {audited} is {case['mean_measured']:.4g} and the mean bound {case['mean_claimed']:.4g}"
    return f"{rate}. It speaks of means alone: {means}"


def _power(document: dict[str, Any], audited: str) -> str:
    case = document["worst_case"]
    if math.isinf(case["detectable"]):
        return "Those trials could not have shown an error of any size."
    if document["mode"] not in ("HP", "SURE"):
        return f"Those trials would have shown an error of {case['detectable']:.2g} in the mean {audited}."
    if case["detectable"] >= 1:
        return "Those trials were too few to show any rate of failure."
    words = (
        f"With probability {POWER}, those trials would have shown a failure rate of {case['detectable']:.2g}"
    )
    if case["allowance"] > 1e-6 * abs(case["mean_measured"]) > 0:
        return f"{words}, though no failure by less than {case['allowance']:.2g}, as the risk is estimated."
    return f"{words}."


def _effort(document: dict[str, Any], tables: Mapping[str, pd.DataFrame]) -> list[str]:
    if "search" not in tables:
        return []
    notes = [
        f"Searched {counted(document['cases'], 'case')} with {document['search_trials']:,} trials, "
        f"{_sizes(tables['search']['m'])}, in the families {', '.join(document['families'])}; "
        f"then tested the worst {len(tables['confirmation'])} on {document['fresh_trials']:,} fresh trials."
    ]
    if (followed := tables.get("follow_up")) is not None:
        deltas = ", ".join(f"{delta:g}" for delta in sorted(set(followed["delta"]), reverse=True))
        notes.append(
            f"Before that test, followed up the nearest cases with {followed['trials'].sum():,} trials, "
            f"{_sizes(followed['m'])}" + (f", at δ = {deltas}." if document["mode"] == "HP" else ".")
        )
    return notes


def findings(document: dict[str, Any], audited: str, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    case, audited = document["worst_case"], audited.replace("_", " ")
    where = f"{case['learner']} on {case['distribution']} at m = {case['m']:,}"
    if other_delta := case["delta"] != document["delta"]:
        where += f" and δ = {case['delta']:g}"
    there = f"There, {_evidence(document, audited)}."
    if document["verdict"] == "refuted":
        notes = [f"REFUTED: {document['bound']} is false for {where}.", there, *_effort(document, tables)]
        if other_delta:
            notes.append(f"If it is meant for δ = {document['delta']:g} alone, turn `extend` off.")
    else:
        notes = [
            f"NOT REFUTED: no counterexample to {document['bound']} was found, which is no proof. "
            f"It came closest for {where}.",
            f"{there} {_power(document, audited)}",
            *_effort(document, tables),
        ]
        if document["vacuous"]:
            notes.append("It was vacuous in every case that had fresh trials, so its passing says little.")
    if math.isinf(multiplier := document["multiplier"]):
        notes.append("No multiple of its slack survives: it fails where it leaves no slack.")
    elif not math.isnan(multiplier):
        notes.append(f"The smallest multiplier of its slack that survives these cases is {multiplier:.3g}.")
    return notes


def omissions(dropped: Sequence[dict[str, Any]]) -> list[str]:
    def cases(reason: str) -> str:
        rows = [row for row in dropped if row["reason"] == reason]
        families = ", ".join(dict.fromkeys(row["family"] for row in rows))
        return (
            f"{counted(len(rows), 'case')} {_sizes(row['m'] for row in rows)}, in {families}" if rows else ""
        )

    notes = []
    if dear := cases(TOO_DEAR):
        notes.append(f"Dropped as too dear: {dear}. The table `dropped` lists them.")
    if late := cases(OUT_OF_TIME):
        notes.append(
            f"The time budget dropped or shortened {late}. Another run may stop elsewhere; "
            "a larger `time_budget` finishes the search."
        )
    return notes
