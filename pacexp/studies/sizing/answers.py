"""Turn sample sizes into tables, a JSON document, sentences and figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from pacexp.engine.tables import frames
from pacexp.report.result import Result
from pacexp.report.selection import series_name
from pacexp.store.layout import Figure, Panel
from pacexp.studies.sizing.guarantees import GOALS, Size
from pacexp.studies.sizing.simulation import CONFIDENCE, Simulation

#: More answers than this are printed as a table, and not in sentences.
_MOST_IN_WORDS = 3


@dataclass(frozen=True)
class Answer:
    """The sample sizes of one learner at one point of the sweep."""

    keys: dict[str, Any]
    exact_erm: bool
    #: How many points the learner's class is known to shatter.
    shattered: int
    #: "realizable" for exact ERM where some rule of the class has no risk, and otherwise "excess".
    goal: str
    guaranteed: list[Size]
    lower: list[Size]
    #: The simulation asks for a risk within ε of `least_risk`, which `against` names: "the Bayes risk".
    against: str
    least_risk: float
    why_not_simulated: str
    simulation: Simulation | None = None

    @property
    def simulated(self) -> dict[str, Any]:
        found = self.simulation
        return {} if found is None else {"simulated": found.m, "low": found.low, "high": found.high}


def _by_goal(sizes: Sequence[Size]) -> dict[str, dict[str, int]]:
    goals: dict[str, dict[str, int]] = {}
    for size in sizes:
        goals.setdefault(size.goal, {})[size.bound] = size.m
    return goals


def _answer_row(answer: Answer) -> dict[str, Any]:
    row = answer.keys | {"goal": answer.goal} | ({"shattered": answer.shattered} if answer.shattered else {})
    if lower := _by_goal(answer.lower).get(answer.goal):
        row |= {"lower": max(lower.values()), "minimax": lower["minimax"]}
    row |= {name: float("nan") if m is None else m for name, m in answer.simulated.items()}
    if promised := [size for size in answer.guaranteed if size.goal == answer.goal]:
        best = min(promised, key=lambda size: size.m)
        row |= {"guaranteed": float(best.m), "by": best.bound}
        row |= {f"bound/{size.bound}": float(size.m) for size in promised}
    if here := _by_goal(answer.guaranteed).get("risk"):
        row["guaranteed_here"] = float(min(here.values()))
    return row | ({"against": answer.against} if answer.simulation else {})


def _guarantee_lines(answer: Answer) -> Iterator[str]:
    for goal, sizes in _by_goal(answer.guaranteed).items():
        if goal == "nonuniform":
            first, *_, last = [size for size in answer.guaranteed if size.goal == goal] * 2
            words = f"{first.m:,} examples for {first.title}, up to {last.m:,} for {last.title}"
        else:
            name = min(sizes, key=sizes.__getitem__)
            words = f"{sizes[name]:,} examples are enough ({name})"
        if floor := max(_by_goal(answer.lower).get(goal, {}).values(), default=0):
            words += f"; lower bound {floor:,}"
        yield f"{GOALS[goal]}: {words}."
    if not answer.guaranteed:
        yield "no selected bound guarantees it a sample size before the data is seen."
    elif not answer.exact_erm and not {"nonuniform", "risk"} & _by_goal(answer.guaranteed).keys():
        yield "it is not exact 0-1 ERM, so no size guarantees a risk within ε of the best in its class."


def _simulation_lines(answer: Answer) -> Iterator[str]:
    if answer.why_not_simulated:
        yield f"not simulated: {answer.why_not_simulated}."
    if (found := answer.simulation) is None:
        return
    claim = f"on this distribution, risk within ε of {answer.against}"
    if found.m is None:
        yield f"{claim}: not reached by m = {found.failures['m'].max():,} ({found.limit})."
    else:
        high = f"to {found.high:,}" if found.high else "upwards; more trials or larger sizes would close it"
        yield f"{claim}: about {found.m:,} examples ({CONFIDENCE:.0%} interval {found.low:,} {high})."
    if failed := int((~found.point["converged"]).sum()):
        yield f"at that size, {failed:,} of {found.point.trials:,} fits did not converge."


def _notes(answers: Sequence[Answer], held_out: Mapping[str, int], info: Mapping[str, Any]) -> Iterator[str]:
    setting = f"ε = {info['eps']:g}, δ = {info['delta']:g}"
    if len(answers) > _MOST_IN_WORDS:
        against = " or ".join(dict.fromkeys(each.against for each in answers if each.simulation))
        yield f"At {setting}, the worst distribution needs between `minimax` and `guaranteed` examples."
        if any("risk" in _by_goal(each.guaranteed) for each in answers):
            yield "`guaranteed_here` is enough for a risk of at most ε on this distribution alone."
        if against:
            yield f"Here, `simulated` brings the risk within ε of {against} (95% interval `low` to `high`)."
        reasons = dict.fromkeys(each.why_not_simulated for each in answers)
        yield from (f"Not simulated: {reason}." for reason in reasons if reason)
        return
    for answer in answers:
        yield f"{series_name(answer.keys)}, at {setting}:"
        yield from (f"  - {line}" for line in (*_guarantee_lines(answer), *_simulation_lines(answer)))
    if any(each.lower for each in answers):
        yield "Below a lower bound, every learner of the class fails on some distribution."
    usual = ", ".join(f"{rows:,} at {rate}" for rate, rows in held_out.items() if rate != "any")
    rows = f"{held_out['any']:,} at any error rate; {usual}"
    yield f"Held-out rows to certify a rule to within {info['width']:g}: {rows}."


def _tables(answers: Sequence[Answer]) -> dict[str, pd.DataFrame]:
    def sizes(kind: str) -> pd.DataFrame:
        # Sizes may pass the largest integer that a table can hold.
        rows = [a.keys | asdict(size) | {"m": float(size.m)} for a in answers for size in getattr(a, kind)]
        return pd.DataFrame(rows, columns=[*answers[0].keys, "goal", "bound", "title", "m", "textbook"])

    tables = {"answers": pd.DataFrame(map(_answer_row, answers))}
    tables |= {kind: sizes(kind) for kind in ("guaranteed", "lower")}
    if len(answers) > _MOST_IN_WORDS:
        hidden = "bound/|(goal|shattered|lower|against)$"
        if tables["answers"]["learner"].nunique() == 1:
            hidden += "|learner$"
        tables["examples_needed"] = tables["answers"].filter(regex=f"^(?!{hidden})")
    elif len(answers) == 1 and len(guaranteed := tables["guaranteed"]):
        wide = guaranteed.pivot_table("m", "bound", "goal", sort=False)
        tables["examples_guaranteed_enough"] = wide.rename_axis(columns=None).reset_index()
    if failures := [each.simulation.failures.assign(**each.keys) for each in answers if each.simulation]:
        tables["failures"] = pd.concat(failures, ignore_index=True)
    return tables


def _leading_goal(answer: Answer) -> dict[str, str]:
    """Return the goal that was asked about or, if nothing guarantees it, the first that has a guarantee."""
    goals = list(_by_goal(answer.guaranteed))
    goal = answer.goal if answer.goal in goals or not goals else goals[0]
    return {goal: GOALS[goal]}


def _figures(answers: Sequence[Answer], title: str) -> list[Figure]:
    panels = _panels(answers)
    every = [replace(each, options={"goals": GOALS}) for each in panels if each.kind == "sizes"]
    return [Figure("sample_size", panels, title), *([Figure("goals", every, title)] if every else [])]


def _panels(answers: Sequence[Answer]) -> list[Panel]:
    keys = [key for key in answers[0].keys if len({each.keys[key] for each in answers}) > 1]
    if swept := [key for key in keys if key != "learner"]:
        labels = {
            "simulated": "measured, with its 95% interval",
            "guaranteed": "enough for every distribution",
            "guaranteed_here": "enough on this distribution",
            "lower": "needed on the worst distribution",
        }
        lines: dict[str, Any] = {"table": "answers", "x": swept[0], "y": list(labels), "labels": labels}
        lines |= {"by": [key for key in keys if key != swept[0]], "dashed": list(labels)[1:]}
        lines |= {"interval": {"simulated": ["low", "high"]}, "log_y": True, "y_label": "sample size m"}
        return [Panel("lines", GOALS[answers[0].goal].replace("risk", "Risk", 1), options=lines)]
    lines = {"table": "failures", "x": "m", "y": "share" if keys else ["share", "delta"], "by": keys}
    lines |= {"dashed": ["delta"], "interval": {"share": ["low", "high"]}, "log_x": True}
    lines |= {"labels": {"share": "simulated, with its 95% band", "delta": "δ"}}
    lines |= {"x_label": "sample size m", "y_label": "share of samples that miss ε"}
    names = [each.keys["learner"] for each in answers[:_MOST_IN_WORDS]]
    size_panels = [
        Panel("sizes", name, {"learner": name}, {"goals": _leading_goal(each)})
        for name, each in zip(names, answers, strict=False)
    ]
    return [*size_panels, Panel("lines", "On this distribution", options=lines)]


def as_result(
    answers: Sequence[Answer], held_out: Mapping[float | None, int], info: dict[str, Any]
) -> Result:
    """Assemble the result. `held_out` has the test rows needed at each error rate; None means any rate."""
    rates = {"any" if rate is None else f"{rate:g}": rows for rate, rows in held_out.items()}
    described = [
        each.keys
        | {"guaranteed": _by_goal(each.guaranteed), "lower": _by_goal(each.lower)}
        | (each.simulated | {"against": each.against} if each.simulation else {})
        for each in answers
    ]
    question = {key: info[key] for key in ("eps", "delta", "width")}
    points = [each.simulation.point for each in answers if each.simulation]
    measured = Result(*frames(points)) if points else Result()
    title = f"Examples needed for ε = {info['eps']:g}, δ = {info['delta']:g}"
    return Result(
        measured.trials,
        measured.summary,
        measured.audit,
        tables=_tables(answers) | {"held_out": pd.DataFrame(rates.items(), columns=["error_rate", "rows"])},
        documents={"sample_size": question | {"answers": described, "held_out": rates}},
        figures=_figures(answers, title),
        notes=list(_notes(answers, rates, info)),
        info=info | {"show": ["examples_needed", "examples_guaranteed_enough"]},
    )
