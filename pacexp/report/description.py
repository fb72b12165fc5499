"""Describe a result in words: what was run, what its bounds claim, and what the audit found."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from pacexp._core.wording import counted, listed
from pacexp.report.selection import chosen_bounds, distinguishing, number_text, series_name, split
from pacexp.report.words import distribution_words, learner_words, readable
from pacexp.store.data import ResultData

#: A point's verdict is the first of these that any of its bounds has.
VERDICTS = ("violated", "untested", "consistent", "vacuous")
_CLAIMS = {"EXP": "on average", "SURE": "always", "LOW": "from below", "EXACT": "exact", "ASY": "limit"}
_MOST_REASONS = 3
_MOST_VALUES = 14
_LONGEST_REPR = 240


class _Remedy(NamedTuple):
    """Describes a small change that would make a bound apply, if its refusal contains the text `reason`."""

    reason: str
    #: Completes "The bounds would apply ...". Without it, the reason itself says what to do.
    change: str = ""
    #: A bound that must apply already, to show that nothing else is missing.
    beside: str = ""


#: The most useful come first.
_REMEDIES = (
    _Remedy("network's shape"),
    _Remedy("must define `facts`"),
    _Remedy("bias is free", "with bias=penalized"),
    _Remedy("hold for sign and ReLU units", "with activation=relu or sign"),
    _Remedy("needs E|φ(x)|²", "if the distribution's `facts` gave `mean_sq_norm` or `radius`"),
    _Remedy("needs a ρ that", "to bounded inputs, whose distribution's `facts` give their `radius`"),
    _Remedy("speaks of the hinge loss", "with hinge among the losses", "stability_sharp_zero_one"),
    _Remedy("needs support_size", "with solver=dual", "leave_one_out_margins"),
    _Remedy("name it in bounds=", "if named in bounds=, at the cost of refitting"),
)
_LAST_RESORT = _Remedy("needs held_out", "to the learner wrapped in HeldOut")


def bound_label(row: Mapping[str, Any], with_delta: bool = True, textbook: bool = False) -> str:
    """Return a bound's title with the kind of its claim, from a row of the audit."""
    at_delta = f"δ = {row['delta']:g}" if with_delta and pd.notna(row["delta"]) else ""
    claim = _CLAIMS.get(row["mode"], at_delta)
    remarks = [each for each in ("textbook" if textbook else "", claim) if each not in row["title"]]
    return f"{row['title']} ({', '.join(remarks)})" if remarks else row["title"]


def _infos(result: ResultData) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield the study's name and the `info` of each call of a protocol in the result."""
    runs = result.info.get("runs", {"": result.info})
    for name in result.tables["runs"]["run"] if "runs" in result.info else runs:
        if name in runs:
            yield from runs[name].get("studies", {"": runs[name]}).items()


def listed_bounds(result: ResultData) -> list[str]:
    """Return the bounds that the user asked for by name."""
    names = list(result.audit["bound"].unique())
    asked = {name for _, info in _infos(result) for name in info.get("bounds", [])}
    return [name for name in names if name in asked] or chosen_bounds(result)


def free_settings(result: ResultData) -> list[str]:
    """Return the settings in which joined runs differ, except those that the learner determines."""
    settings, summary = result.info.get("settings", []), result.summary
    if summary["learner"].nunique() < 2:
        return settings
    return [key for key in settings if key in summary and distinguishing(summary, [key], ["learner"])]


def _values_text(column: pd.Series) -> str:
    values = column.dropna().unique()
    texts = [number_text(value) for value in (sorted(values) if column.dtype.kind in "iuf" else values)]
    if len(texts) > _MOST_VALUES:
        return f"{', '.join(texts[:3])}, …, {texts[-1]} ({len(texts)} values)"
    return ", ".join(texts)


def _without_swept_values(text: str, swept: list[str]) -> str:
    """Replace the swept parameters' values in a repr by "…", and shorten it if it is long."""
    for name in swept:
        text = re.sub(rf"\b({re.escape(name)})=(\([^()]*\)|\[[^\]]*\]|[^,()]*)", r"\1=…", text)
    return text if len(text) <= _LONGEST_REPR else f"{text[:_LONGEST_REPR]}…"


def _swept_names(summary: pd.DataFrame, info: Mapping[str, Any], settings: list[str]) -> list[str]:
    """Return the bare names of the parameters that vary within or between the runs."""
    keys = [key for key in info.get("sweep", []) if key in summary] + settings
    return [key.rpartition(".")[2].rpartition("__")[2] for key in keys]


def _protocol_lines(
    summary: pd.DataFrame, info: Mapping[str, Any], settings: list[str], exact: bool
) -> dict[str, str]:
    """Return the lines that describe one call of a protocol.

    `settings` are the keys that differ between runs.
    """
    if "learners" not in info and "distribution" not in info:
        return {}
    own = [key for key in info.get("sweep", []) if key in summary]
    swept = _swept_names(summary, info, settings)
    learners = [
        _without_swept_values(text if text.startswith(label.partition("(")[0]) else f"{label}: {text}", swept)
        if exact
        else learner_words(label, _without_swept_values(text, swept))
        for label, text in info.get("learners", {}).items()
    ]
    source, named = _without_swept_values(info.get("distribution") or "", swept), str if exact else readable
    lines = {"Distribution": source if exact else distribution_words(source), "Learner": "; ".join(learners)}
    edges = summary[summary["quantity"] == "num_edges"]
    lines["Edges"] = "; ".join(
        f"{_values_text(rows['mean'])} in {named(setting['learner'])}"
        for setting, rows in split(edges, ["learner"])
    )
    sizes = _values_text(summary["m"]) if "m" in summary else ""
    run = [f"m = {sizes}"] if sizes else []
    if isinstance(info.get("trials"), int) and "run.trials" not in settings:
        run.append(counted(info["trials"], "trial"))
    run += [
        f"{word} {info[key]}"
        for key, word in (("seed", "seed"), ("delta", "δ ="))
        if key in info.keys() - settings
    ]
    lines["Samples"] = "; ".join(run)
    keys = [key for key in summary if key in own + settings and summary[key].notna().any()]
    lines["Sweep"] = "; ".join(named(f"{key} = {_values_text(summary[key])}") for key in keys)
    lines["Steps"] = _values_text(summary["step"]) if "step" in summary else ""
    return {label: text for label, text in lines.items() if text}


def setup_lines(result: ResultData, exact: bool = True) -> dict[str, str]:
    """Describe what was run in labelled lines, which hold reprs if `exact` and words otherwise.

    Studies that differ in a line each get their own copy of it.
    """
    settings = free_settings(result)
    found: dict[str, dict[str, list[str]]] = {}
    for study, info in _infos(result):
        summary = result.select({"study": study} if study else {}).summary
        if len(summary) or result.summary.empty:
            for label, text in _protocol_lines(summary, info, settings, exact).items():
                found.setdefault(label, {}).setdefault(study, []).append(text)
    if settings and "Sweep" not in found and len(runs := result.tables["runs"]):
        found["Sweep"] = {"": ["; ".join(f"{key} = {_values_text(runs[key])}" for key in settings)]}
    lines, count = {}, max(map(len, found.values()), default=0)
    for label, by_study in found.items():
        texts = {study: "; ".join(dict.fromkeys(own)) for study, own in by_study.items()}
        for text in dict.fromkeys(texts.values()):
            names = [study for study in texts if texts[study] == text]
            lines[label if len(names) == count or names == [""] else f"{label} ({', '.join(names)})"] = text
    return lines


def caption(result: ResultData) -> str:
    """Return one line that says what all of the result's rows have in common."""
    summary, settings = result.summary, free_settings(result)
    distributions, learners = set(), set()
    for study, info in _infos(result):
        if not study or "study" not in summary or study in set(summary["study"]):
            swept = _swept_names(summary, info, settings)
            distributions.add(
                distribution_words(_without_swept_values(info.get("distribution") or "", swept))
            )
            learners |= {
                learner_words(label, _without_swept_values(text, swept))
                for label, text in info.get("learners", {}).items()
                if label in set(summary["learner"])
            }
    parts = [words for own in (learners, distributions) if len(own) == 1 for words in own if words]
    parts.append(fixed_size(result))
    counts = result.select({"quantity": "test_risk"}).summary["trials"]
    if counts.nunique() == 1 and counts.max() > 1:
        seeds = summary["seed"].nunique() if "seed" in result.keys else 1
        parts.append(
            f"{counts.max():,} samples {f'for each of {seeds} seeds' if seeds > 1 else 'at each point'}"
        )
    return " · ".join(filter(None, parts))


def fixed_size(result: ResultData) -> str:
    """Return a text such as "m = 128" if every row has that size, and otherwise ""."""
    sizes = result.summary.get("m")
    return f"m = {_values_text(sizes)}" if sizes is not None and sizes.nunique() == 1 else ""


def status_lines(result: ResultData) -> list[str]:
    """Return a line for each run that did not finish."""
    if "runs" not in result.info:
        return (
            []
            if result.finished
            else ["This run has not finished: the tables hold the trials that are done."]
        )
    runs = result.tables["runs"]
    lines = [
        f"Run {row.run}: {row.status}; {row.detail}" for row in runs.itertuples() if row.status != "finished"
    ]
    return [f"{len(runs) - len(lines)} of {counted(len(runs), 'run')} finished.", *lines] if lines else []


def audit_lines(result: ResultData) -> list[str]:
    """Return lines that count the verdicts, say why bounds do not apply, and name each violated bound."""
    audit, lines = result.audit, []
    tested = audit[audit["verdict"] != "not_applicable"]
    if len(tested):
        counts = {verdict: (tested["verdict"] == verdict).sum() for verdict in VERDICTS}
        told = ", ".join(f"{n} {verdict}" for verdict, n in counts.items() if n or verdict != "untested")
        lines.append(f"Audit of {counted(tested['bound'].nunique(), 'bound')}, point by point: {told}.")
        lines += [
            f"Untested: {reason}." for reason in tested["reason"][tested["verdict"] == "untested"].unique()
        ]
    unused = audit[~audit["bound"].isin(tested["bound"])].drop_duplicates("bound")
    named = unused if len(unused) <= _MOST_REASONS else unused[unused["bound"].isin(listed_bounds(result))]
    lines += [f"{_bound_name(row)} does not apply: {row['reason']}." for row in named.to_dict("records")]
    lines += near_misses(result, skipped=list(named["bound"]))
    if len(unused) > len(named):
        lines.append("audit.csv says why each other bound does not apply.")
    keys = [key for key in result.keys if key in audit]
    for _, rows in audit[audit["verdict"] == "violated"].groupby(["bound", "loss"]):
        worst = rows.loc[rows["p_value"].idxmin()]
        point = series_name(worst[keys].dropna().to_dict())
        lines.append(f"VIOLATED: {_bound_name(worst)}, at {point}: {worst['reason']}.")
    return lines


def near_misses(result: ResultData, skipped: Sequence[str] = ()) -> list[str]:
    """Return a few lines that name the bounds which one change would bring, and say what that change is."""
    audit = result.audit[~result.audit["bound"].isin(skipped)]
    groups = (
        [("", audit)] if "learner" not in audit else list(audit.groupby("learner", sort=False, observed=True))
    )
    found: dict[tuple[int, str], list[str]] = {}
    for label, rows in groups:
        applying = set(rows["bound"][rows["verdict"] != "not_applicable"])
        unused = rows[~rows["bound"].isin(applying)].drop_duplicates("bound")
        for rank, remedy in enumerate(_REMEDIES if applying else (*_REMEDIES, _LAST_RESORT)):
            near = unused[unused["reason"].astype(str).str.contains(remedy.reason, regex=False)]
            if len(near) and (not remedy.beside or remedy.beside in applying):
                found.setdefault((rank, _near_miss(near, remedy)), []).append(str(label))
    return [
        f"Near miss{f' for {listed(labels)}' if len(labels) < len(groups) else ''}: {text}."
        for (_, text), labels in sorted(found.items())[:_MOST_REASONS]
    ]


def _near_miss(rows: pd.DataFrame, remedy: _Remedy) -> str:
    names = list(rows.sort_values("textbook", ascending=False, kind="stable")["bound"])
    if len(names) > _MOST_REASONS:
        names = [*names[:2], f"{len(names) - 2} more"]
    subject = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    if remedy.change:
        return f"{subject} would apply {remedy.change}"
    return f"{subject} {'do' if len(rows) > 1 else 'does'} not apply: {rows['reason'].iloc[0]}"


def _bound_name(row: Mapping[str, Any]) -> str:
    same = row["title"] in (row["bound"], row["bound"].replace("_", " "))
    return row["bound"] if same else f"{row['bound']} ({row['title']})"
