"""Report a certificate as a `Result`: a document, plain sentences, a table and a figure."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pacexp._core.schema import Column
from pacexp._core.wording import counted, listed, percent, rounded_up
from pacexp.bounds.budget import Budget
from pacexp.certificates.certificate import Certificate
from pacexp.engine.tables import Point, frames
from pacexp.losses import ZERO_ONE, Loss
from pacexp.report.result import Result
from pacexp.store.layout import Figure, Panel
from pacexp.studies.plan import described

_ONE_LOOK = (
    "Choosing among seeds, learners or settings after seeing a certificate voids it; "
    "to keep the best of J runs, run each at delta/J."
)
#: A certificate below this reads as good news.
_LOOKS_GOOD = 0.25


def id_note(columns: Sequence[str]) -> list[str]:
    """Name the features that look like ids, though they could be measurements."""
    advice = "If they are ids, which say nothing of new rows, ignore= leaves them out."
    return [f"Used as features, though they look like ids: {listed(columns)}. {advice}"] if columns else []


def _rounded(upper: float, loss: Loss) -> str:
    return percent(upper) if loss == ZERO_ONE else rounded_up(upper)


def _claim(certificate: Certificate, loss: Loss, where: bool = True) -> str:
    assert certificate.upper is not None
    subject = "error rate" if loss == ZERO_ONE else f"mean {loss.title}"
    scope = " on new rows" if certificate.subjects is None else " of a new subject, on average,"
    return f"the {subject}{scope if where else ''} is at most {_rounded(certificate.upper, loss)}"


def _evidence(certificate: Certificate, loss: Loss) -> str:
    errors, n, majority = certificate.errors, certificate.n, certificate.majority_errors
    rows = counted(n, f"{certificate.part} row")
    if certificate.subjects is not None:
        rows += f" of {counted(certificate.subjects, 'subject')}"
    if reference := certificate.reference:
        return (
            f"It uses {counted(certificate.unlabelled_rows or 0, 'unlabelled input')} beside the labelled "
            f"rows, and differs on {certificate.disagreements:,} of them from a reference model. That "
            f"model's own error rate is at most {percent(reference['upper'])} ({reference['title']}; "
            f"{errors:,} errors on {rows})."
        )
    if majority is None:
        return f"Its mean on {rows} is {errors / n:.4g}, and its range is {list(loss.range)}."
    return (
        f"The predictor erred on {errors:,} of {rows} ({errors / n:.2%}). Always predicting their commonest "
        f"label errs on {majority:,} ({majority / n:.2%})."
    )


def _statement(certificate: Certificate, loss: Loss) -> list[str]:
    if certificate.upper is None:
        words = f"WITHDRAWN: there is no certificate, since {certificate.withdrawn}."
        warnings.warn(words, stacklevel=5)
        return [f"{words} {_evidence(certificate, loss)}"]
    headline = (
        f"CERTIFICATE: {_claim(certificate, loss)}, with confidence 1 − δ for δ = {certificate.delta:g}."
    )
    if (plain := certificate.upper_if_independent) is not None:
        headline += (
            f' That pays for copied rows; under copies="independent" it would be {_rounded(plain, loss)}.'
        )
    sentences = [
        f"{headline} {_evidence(certificate, loss)}",
        *_majority_warning(certificate),
        f"Covered: {certificate.predictor}. Training it again, even on more rows, ends the cover.",
    ]
    if certificate.reference:
        sentences.append(f"The reference model is {certificate.reference['predictor']}.")
    return [*sentences, f"Assumed: {'; '.join(certificate.assumptions)}. {_ONE_LOOK}"]


def _majority_warning(certificate: Certificate) -> list[str]:
    """A low error rate says nothing for a predictor that does no better than the majority rule."""
    majority, part = certificate.majority_errors, certificate.part
    if majority is None or certificate.upper is None or certificate.errors < majority:
        return []
    if not majority:
        return [f"WARNING: all {part} rows have one label, so the majority rule makes no error on them."]
    constant = f"gives every {part} row the same label, and " if certificate.constant_predictions else ""
    words = (
        f"the predictor {constant}does no better than the majority rule, which errs on "
        f"{majority / certificate.n:.2%} of the {part} rows. The certificate holds, but shows no skill."
    )
    if certificate.upper < _LOOKS_GOOD:
        warnings.warn(words, stacklevel=6)
    return [f"WARNING: {words}"]


def _further_claims(certificate: Certificate, loss: Loss) -> list[str]:
    """Begin a sentence for each claim beside the headline, each of which spends another δ."""
    claims = []
    if certificate.given_bounds and not certificate.by_training_bound:
        best = certificate.given_bounds[0].upper or 0.0
        reach = f"at best {_rounded(best, loss)}" if best < loss.range[1] else "all vacuous here"
        claims.append(f"The training-set bounds, {reach}, share")
    for row in certificate.other_predictors or []:
        claims.append(f"The bound of {_rounded(row['upper'], loss)} for {row['predictor']} takes")
    if certificate.classes:
        claims.append("The bounds within each class share")
    return claims


def _budget_notes(certificate: Certificate, claims: list[str], total: float) -> list[str]:
    delta, notes = certificate.delta, []
    if count := len(certificate.learners or []):
        notes.append(f"Each of the {count} learners was certified at δ/{count}, so the best may be kept.")
    if certificate.test_rows:
        notes.append(
            f"On {counted(certificate.test_rows, 'test row')}, which are no part of the guarantee, "
            f"its risk is {certificate.test_error:.4g}."
        )
    if reference := certificate.reference:
        return [
            *notes,
            f"The reference model's bound takes {reference['delta']:.3g} of δ, and the total δ is {total:g}.",
        ]
    if not claims:
        other = "other" if certificate.by_training_bound else "training-set"
        return [*notes, f"No {other} bound is given, so the total δ is {total:g}."]
    first = f"The {'held-out' if certificate.part == 'held-out' else 'first'} bound has δ = {delta:g}."
    if count:
        first = f"The {count} learners' bounds share δ = {delta:g}."
    others = ". ".join(f"{claim} another {delta:g}" for claim in claims)
    return [*notes, f"{first} {others}: the total δ is {total:g}."]


def _bounds_table(certificate: Certificate, loss: Loss) -> pd.DataFrame:
    columns = ["bound", "part", "rows", "errors", "delta", "upper"]
    if certificate.learners:
        table = pd.DataFrame(certificate.learners).rename(columns={"learner": "bound"})
        return table.dropna(subset="upper")
    evidence = [certificate.part, certificate.n, certificate.errors]
    headline = [certificate.title, *evidence, certificate.delta, certificate.upper]
    if (reference := certificate.reference) and certificate.upper is not None:
        beside = [
            f"the reference model: {reference['title']}",
            *evidence,
            reference["delta"],
            reference["upper"],
        ]
        table = pd.DataFrame([headline, beside], columns=columns)
        tested = [certificate.test_error, reference["test_error"]]
        return table if None in tested else table.assign(test_error=tested)
    rows: list[list[Any]] = []
    if certificate.part == "held-out" and certificate.upper is not None:
        rows.append(headline)
    if certificate.part == "training" or not certificate.by_training_bound:
        given = certificate.given_bounds
        evidence = ["training", certificate.training_rows, certificate.training_errors]
        # One vacuous bound says as much as several; the document lists them all.
        shown = [row for row in given if row.upper != loss.range[1]] or given[:1]
        rows += [[row.title, *evidence, row.delta, row.upper] for row in shown]
    table = pd.DataFrame(rows, columns=columns)
    return table if certificate.test_error is None else table.assign(test_error=certificate.test_error)


def _point(certificate: Certificate, label: str, loss: Loss) -> Point:
    values: dict[str, float | None] = {}
    if certificate.reference:
        values["bound/disagreement"] = certificate.upper
    elif certificate.part == "held-out":
        values |= {"held_out_risk": certificate.errors / certificate.n, "bound/held_out": certificate.upper}
    if (m := certificate.training_rows or 0) and not certificate.reference:
        values["training_risk"] = (certificate.training_errors or 0) / m
    values |= {f"bound/{row.bound}": row.upper for row in certificate.given_bounds}
    columns = {
        Column.of(name, loss.name): np.array([each]) for name, each in values.items() if each is not None
    }
    return Point({"learner": label, "m": m}, columns, loss.name)


def with_remarks(result: Result, remarks: list[str]) -> Result:
    """Add sentences that qualify the certificate to its statement, right after the headline."""
    document = result.documents["certificate"]
    first, *rest = document["statement"]
    documents = {"certificate": document | {"statement": [first, *remarks, *rest]}}
    return replace(result, documents=documents, notes=[first, *remarks, *result.notes[1:]])


def as_result(
    certificate: Certificate,
    loss: Loss,
    label: str,
    account: list[str],
    files: dict[str, bytes] | None = None,
) -> Result:
    """Report a certificate. The notes give its claim, what it covers and assumes, and then the `account`."""
    claims, budget = _further_claims(certificate, loss), Budget(certificate.delta)
    total = sum([budget] * len(claims), budget).delta
    words = _statement(certificate, loss) + _budget_notes(certificate, claims, total)
    document = certificate.as_document() | {"total_delta": total, "statement": words, "account": account}

    tables, figures = {"bounds": _bounds_table(certificate, loss)}, []
    if certificate.classes:
        tables["classes"] = pd.DataFrame(certificate.classes).astype({"label": str})
    if certificate.upper is not None:
        # The label may name a wrapper that only the reference model was trained in.
        subject = "The model trained on every row" if certificate.reference else label
        title = f"{subject}: {_claim(certificate, loss, where=False)} (δ = {certificate.delta:g})"
        options = {"most": len(tables["bounds"])} if certificate.learners else {}
        figures = [Figure("certificate", [Panel("certificate", options=options)], title)]
    trials, summary, audit = frames([_point(certificate, label, loss)])
    shown = [name for name, table in tables.items() if len(table)]
    return Result(
        trials,
        summary,
        audit,
        tables=tables,
        documents={"certificate": document},
        files=files or {},
        figures=figures,
        notes=words + account,
        info={"delta": certificate.delta, "show": shown, "losses": described([], [], [loss])["losses"]},
    )
