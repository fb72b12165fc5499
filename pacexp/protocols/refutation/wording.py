"""A refutation's findings in words."""

import math
from typing import Any


def _evidence(document: dict[str, Any], audited: str) -> str:
    case, mode, audited = document["worst_case"], document["mode"], audited.replace("_", " ")
    interval = f"[{case['rate_low']:.3g}, {case['rate_high']:.3g}]"
    side = "below" if mode == "LOW" else "above"
    rate = (
        f"the {audited} is {side} it in {case['violations']:,} of {case['trials']:,} fresh trials, a rate of "
        f"{case['violation_rate']:.3g} with the exact 95% interval {interval}"
    )
    if mode in ("HP", "SURE"):
        return f"{rate}, where it allows {document['delta'] if mode == 'HP' else 0:g}"
    means = f"the mean {audited} is {case['mean_measured']:.4g} and the mean bound {case['mean_claimed']:.4g}"
    return f"{rate}. It speaks of means alone: {means}"


def findings(
    document: dict[str, Any], audited: str, searched: list[dict[str, Any]], finalists: int
) -> list[str]:
    case, refuted = document["worst_case"], document["verdict"] == "refuted"
    where = f"{case['learner']} on {case['distribution']} at m = {case['m']:,}"
    notes = [
        f"REFUTED: {document['bound']} is false for {where}."
        if refuted
        else f"NOT REFUTED: no counterexample to {document['bound']} was found, which is no proof. "
        f"It came closest for {where}.",
        f"There, {_evidence(document, audited)}.",
    ]
    if searched:
        sizes = sorted(each["m"] for each in searched)
        notes.append(
            f"Searched {len(searched):,} cases with {document['search_trials']:,} trials, from "
            f"m = {sizes[0]:,} to {sizes[-1]:,}, in the families {', '.join(document['families'])}; "
            f"then tested the worst {finalists} on {document['fresh_trials']:,} fresh trials."
        )
    if math.isinf(multiplier := document["multiplier"]):
        notes.append("No multiple of its slack survives: it fails where it leaves no slack.")
    elif not math.isnan(multiplier):
        notes.append(f"The smallest multiplier of its slack that survives these cases is {multiplier:.3g}.")
    return [*notes, f"Replay: {document['replay']}"]
