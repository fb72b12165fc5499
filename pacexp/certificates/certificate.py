"""A certificate as a document, in plain words, and as a figure."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.schema import Column
from pacexp._core.wording import counted, listed, percent, rounded_up
from pacexp.bounds.inversions import kl_inverse
from pacexp.certificates.terms import Terms
from pacexp.engine.tables import Point, frames
from pacexp.losses import ZERO_ONE, Loss
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies.plan import described

FORMAT_VERSION = 1
IID = "the rows are independent draws from one distribution, and future rows come from the same one"
ONE_LOOK = (
    "Choosing among seeds, learners or settings after seeing a certificate voids it; "
    "to keep the best of J runs, run each at delta/J."
)
#: A certificate below this reads as good news.
_LOOKS_GOOD = 0.25
#: Test rows contradict a true certificate with at most this probability.
_CHANCE = 0.001

Certificate = dict[str, Any]


def id_note(columns: Sequence[str]) -> list[str]:
    advice = "An id can give away labels in this file and say nothing of new rows; ignore= leaves it out."
    return [f"Used as features, though they look like ids: {listed(columns)}. {advice}"] if columns else []


def labelled_only(left_out: int) -> list[str]:
    return [f"the {counted(left_out, 'row')} without a target lost it at random"] if left_out else []


def _at_most(upper: float, loss: Loss) -> str:
    return percent(upper) if loss == ZERO_ONE else rounded_up(upper)


def _claim(certificate: Certificate, loss: Loss) -> str:
    subject = "error rate" if loss == ZERO_ONE else f"mean {loss.title}"
    return f"the {subject} on new rows is at most {_at_most(certificate['upper'], loss)}"


def _evidence(certificate: Certificate, loss: Loss) -> str:
    errors, n = certificate["errors"], certificate["n"]
    rows = counted(n, f"{certificate['part']} row")
    if loss != ZERO_ONE:
        return f"Its mean on {rows} is {errors / n:.4g}, and its range is {list(loss.range)}."
    majority = certificate["majority_errors"]
    return (
        f"The predictor erred on {errors:,} of {rows} ({errors / n:.2%}). Always predicting their commonest "
        f"label errs on {majority:,} ({majority / n:.2%})."
    )


def _statement(certificate: Certificate, loss: Loss) -> list[str]:
    return [
        f"Covered: {certificate['predictor']}. Training it again, even on more rows, ends the cover.",
        f"Assumed: {'; '.join(certificate['assumptions'])}.",
        ONE_LOOK,
        f"CERTIFICATE: {_claim(certificate, loss)}, with confidence 1 − δ for δ = {certificate['delta']:g}. "
        + _evidence(certificate, loss),
    ]


def _majority_warning(certificate: Certificate) -> list[str]:
    """Where the predictor does no better than the majority rule, a low error rate says nothing for it."""
    if (majority := certificate.get("majority_errors")) is None or certificate["errors"] < majority:
        return []
    part = certificate["part"]
    if not majority:
        return [f"WARNING: all {part} rows have one label, so the majority rule makes no error on them."]
    constant = f"gives every {part} row the same label, and " if certificate["constant_predictions"] else ""
    words = (
        f"the predictor {constant}does no better than the majority rule, which errs on "
        f"{majority / certificate['n']:.2%} of the {part} rows. The certificate holds, but shows no skill."
    )
    if certificate["upper"] < _LOOKS_GOOD:
        warnings.warn(words, stacklevel=4)
    return [f"WARNING: {words}"]


def _shift_warning(certificate: Certificate, loss: Loss) -> list[str]:
    """A file's test rows are often no sample of what its training rows came from."""
    if (risk := certificate.get("test_error")) is None:
        return []
    headroom = min(1.0, max(0.0, (loss.range[1] - risk) / loss.width))
    most_headroom = float(kl_inverse(headroom, -math.log(_CHANCE) / certificate["test_rows"]))
    if loss.range[1] - loss.width * most_headroom <= certificate["upper"]:
        return []
    words = (
        f"the risk on the test rows, {risk:.4g}, is too far above the certificate to be chance "
        f"(p < {_CHANCE:g}). They may come from another distribution (other people, a later time), which "
        "the certificate does not cover, or the other rows may not be independent."
    )
    warnings.warn(words, stacklevel=4)
    return [f"WARNING: {words}"]


def _further_claims(certificate: Certificate, loss: Loss) -> list[str]:
    """Each claim beside the headline, each of which spends another δ."""
    claims = []
    if not certificate.get("by_training_bound") and (shown := _given(certificate)):
        best = shown[0]["upper"]
        reach = f"at best {_at_most(best, loss)}" if best < loss.range[1] else "all vacuous here"
        claims.append(f"The training-set bounds, {reach}, share")
    for row in certificate.get("other_predictors", []):
        claims.append(f"The bound of {_at_most(row['upper'], loss)} for {row['predictor']} takes")
    return claims + (["The bounds within each class share"] if "classes" in certificate else [])


def _budget_notes(certificate: Certificate, claims: list[str]) -> list[str]:
    delta, total = certificate["delta"], certificate["total_delta"]
    notes = []
    if count := len(certificate.get("learners", [])):
        notes.append(f"Each of the {count} learners was certified at δ/{count}, so the best may be kept.")
    if certificate.get("test_error") is not None:
        notes.append(
            f"On {counted(certificate['test_rows'], 'test row')}, which are no part of the guarantee, "
            f"its risk is {certificate['test_error']:.4g}."
        )
    if not claims:
        other = "training-set" if not certificate.get("by_training_bound") else "other"
        return [*notes, f"No {other} bound is given, so the total δ is {total:g}."]
    first = f"The {'held-out' if certificate['part'] == 'held-out' else 'first'} bound has δ = {delta:g}."
    if count:
        first = f"The {count} learners' bounds share δ = {delta:g}."
    return [
        *notes,
        f"{first} {'. '.join(f'{claim} another {delta:g}' for claim in claims)}: the total δ is {total:g}.",
    ]


def _given(certificate: Certificate) -> list[dict[str, Any]]:
    return [row for row in certificate.get("training_bounds", []) if row["upper"] is not None]


def _bound_rows(certificate: Certificate, loss: Loss) -> list[dict[str, Any]]:
    if "learners" in certificate:
        return [
            {"bound": row["learner"]} | {key: row[key] for key in row if key != "learner"}
            for row in certificate["learners"]
        ]
    rows = []
    if certificate["part"] == "held-out":
        headline = {
            "bound": "held-out, exact" if loss == ZERO_ONE else "held-out, kl",
            "part": "held-out",
            "rows": certificate["n"],
        }
        rows.append(headline | {key: certificate[key] for key in ("errors", "delta", "upper")})
    if certificate["part"] == "training" or not certificate.get("by_training_bound"):
        shown = _given(certificate)
        counts = {
            "part": "training",
            "rows": certificate.get("training_rows"),
            "errors": certificate.get("training_errors"),
        }
        # One vacuous bound says as much as several; the certificate lists them all.
        for row in [row for row in shown if row["upper"] < loss.range[1]] or shown[:1]:
            rows.append({"bound": row["title"]} | counts | {key: row[key] for key in ("delta", "upper")})
    measured = {} if certificate.get("test_error") is None else {"test_error": certificate["test_error"]}
    return [row | measured for row in rows]


def _point(certificate: Certificate, label: str, loss: Loss) -> Point:
    m = certificate.get("training_rows", 0)
    columns: dict[str, float] = {}
    if certificate["part"] == "held-out":
        columns |= {
            "held_out_risk": certificate["errors"] / certificate["n"],
            "bound/held_out": certificate["upper"],
        }
    columns |= {"training_risk": certificate["training_errors"] / m} if m else {}
    columns |= {f"bound/{row['bound']}": row["upper"] for row in _given(certificate)}
    values = {Column.of(name, loss.name): np.array([value]) for name, value in columns.items()}
    return Point({"learner": label, "m": m}, values, loss.name)


def as_result(
    certificate: Certificate,
    terms: Terms,
    label: str,
    account: list[str],
    files: dict[str, bytes] | None = None,
) -> Result:
    """`account` says what was read and done; the certificate's own words follow it."""
    loss, delta = terms.loss, terms.budget.delta
    claims = _further_claims(certificate, loss)
    total = sum([terms.budget] * len(claims), terms.budget).delta
    certificate = {"format_version": FORMAT_VERSION} | certificate | {"delta": delta, "total_delta": total}
    words = _budget_notes(certificate, claims) + _statement(certificate, loss)
    warning = _majority_warning(certificate) + _shift_warning(certificate, loss)
    certificate |= {"statement": words[::-1] + warning, "account": account}

    tables = {"bounds": pd.DataFrame(_bound_rows(certificate, loss))}
    tables |= (
        {"classes": pd.DataFrame(certificate["classes"]).astype({"label": str})}
        if "classes" in certificate
        else {}
    )
    title = f"{label}: {_claim(certificate, loss).replace(' on new rows', '')} (δ = {delta:g})"
    options = {"most": len(tables["bounds"])} if "learners" in certificate else {}
    return Result(
        *frames([_point(certificate, label, loss)]),
        tables=tables,
        documents={"certificate": certificate},
        files=files or {},
        figures=[Figure("certificate", [Panel("certificate", options=options)], title)],
        notes=account + words + warning,
        info={"delta": delta, "show": list(tables), "losses": described([], [], [loss])["losses"]},
    )
