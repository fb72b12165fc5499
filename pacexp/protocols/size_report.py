"""Sample sizes as tables, a JSON document, sentences and figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from pacexp.protocols.guarantees import GOALS, Size
from pacexp.protocols.size_search import CONFIDENCE, Simulation
from pacexp.report.layout import Figure, Panel
from pacexp.report.result import Result
from pacexp.report.selection import series_name

_MOST_TOLD = 3
_MOST_LINES = 3


@dataclass(frozen=True)
class Answer:
    """One learner at one setting.

    `goal` is what its distribution allows it to be promised. The simulation measures its risk `against`
    `least_risk`, unless there is a `refusal` to run it.
    """

    keys: dict[str, Any]
    exact_erm: bool
    goal: str
    guaranteed: list[Size]
    lower: list[Size]
    against: str
    least_risk: float
    refusal: str
    simulation: Simulation | None = None

    def promised(self) -> list[Size]:
        """The guarantees of that goal, smallest first."""
        return sorted((s for s in self.guaranteed if s.goal in (self.goal, "risk")), key=lambda size: size.m)


def _by_goal(sizes: Sequence[Size]) -> dict[str, dict[str, int]]:
    goals: dict[str, dict[str, int]] = {}
    for size in sizes:
        goals.setdefault(size.goal, {})[size.bound] = size.m
    return goals


def _simulated(answer: Answer) -> dict[str, Any]:
    found = answer.simulation
    return {} if found is None else {"simulated": found.m, "low": found.low, "high": found.high}


def _headline(answer: Answer) -> dict[str, Any]:
    lower, promised = _by_goal(answer.lower).get(answer.goal, {}), answer.promised()
    row = answer.keys | {"goal": answer.goal} | lower | _simulated(answer)
    return row | ({"guaranteed": float(promised[0].m), "by": promised[0].bound} if promised else {})


def _sentences(answer: Answer, eps: float, delta: float) -> Iterator[str]:
    for goal, sizes in _by_goal(answer.guaranteed).items():
        if goal != "nonuniform":
            name = min(sizes, key=sizes.__getitem__)
            floor = max(_by_goal(answer.lower).get(goal, {}).values(), default=0)
            least = f" No learner of this class can promise it with fewer than {floor:,}." if floor else ""
            yield f"{GOALS[goal]}: {sizes[name]:,} examples are enough ({name}).{least}"
    if not answer.guaranteed:
        yield "No selected bound guarantees a sample size for this learner."
    elif not answer.exact_erm and all(size.goal != "nonuniform" for size in answer.guaranteed):
        yield "It is not exact 0-1 ERM, so no size guarantees that it comes within ε of the best in its class."
    if answer.refusal:
        yield f"Not simulated: {answer.refusal}."
    if (found := answer.simulation) is not None:
        claim = (
            f"the risk is within {eps:g} of {answer.against} in at least {100 * (1 - delta):g}% of samples"
        )
        if found.m is None:
            yield f"At no size up to {found.failures['m'].max():,} did simulation show that {claim} ({found.limit})."
            return
        high = f"to {found.high:,}" if found.high else "upwards; more trials or larger sizes would close it"
        yield f"On this distribution, from m = {found.m:,} {claim} ({CONFIDENCE:.0%} interval {found.low:,} {high})."


def _tables(answers: Sequence[Answer]) -> dict[str, pd.DataFrame]:
    def sizes(kind: str) -> pd.DataFrame:
        rows = [
            each.keys | asdict(size) | {"m": float(size.m)}
            for each in answers
            for size in getattr(each, kind)
        ]
        return pd.DataFrame(rows, columns=[*answers[0].keys, "goal", "bound", "title", "m", "textbook"])

    headlines = pd.DataFrame([_headline(each) for each in answers])
    headlines = headlines.astype({name: float for name in ("simulated", "high") if name in headlines})
    promised = [{f"bound/{size.bound}": float(size.m) for size in each.promised()} for each in answers]
    tables = {"answers": headlines, "guaranteed": sizes("guaranteed"), "lower": sizes("lower")}
    tables["comparison"] = headlines.join(pd.DataFrame(promised))
    by_goal = [
        (each.keys if len(answers) > 1 else {})
        | {"bound": name}
        | {s.goal: float(s.m) for s in each.guaranteed if s.bound == name}
        for each in answers
        for name in dict.fromkeys(size.bound for size in each.guaranteed)
    ]
    if by_goal:
        tables["examples_guaranteed_enough"] = pd.DataFrame(by_goal)
    if failures := [each.simulation.failures.assign(**each.keys) for each in answers if each.simulation]:
        tables["failures"] = pd.concat(failures, ignore_index=True)
    return tables


def _failures_panel(by: list[str]) -> Panel:
    options = {"table": "failures", "x": "m", "y": ["share", "delta"], "dashed": ["delta"], "log_x": True}
    options |= {"by": by, "y": "share"} if by else {}
    return Panel(
        "lines",
        "On this distribution",
        options=options
        | {
            "interval": {"share": ["low", "high"]},
            "labels": {"share": "simulated, with its 95% band", "delta": "δ"},
            "x_label": "sample size m",
            "y_label": "share of samples that miss ε",
        },
    )


def _sweep_panel(answers: Sequence[Answer], x: str, by: list[str]) -> Panel:
    promised = answers[-1].promised()
    shown = [*promised[:1], *(size for size in promised[1:] if size.textbook or len(promised) <= _MOST_LINES)]
    bounds = {f"bound/{size.bound}": f"enough: {size.title}" for size in shown[:_MOST_LINES][::-1]}
    labels = {
        "simulated": "measured, with its 95% interval",
        "minimax": "needed: minimax lower bound",
    } | bounds
    options = {"table": "comparison", "x": x, "y": list(labels), "by": by, "labels": labels, "log_y": True}
    options |= {"dashed": [*bounds, "minimax"], "interval": {"simulated": ["low", "high"]}}
    return Panel("lines", options=options | {"y_label": "sample size m"})


def _figure(answers: Sequence[Answer], title: str) -> Figure:
    keys = [key for key in answers[0].keys if len({each.keys[key] for each in answers}) > 1]
    swept = [key for key in keys if key != "learner"]
    if swept:
        return Figure(
            "sample_size", [_sweep_panel(answers, swept[0], [k for k in keys if k != swept[0]])], title
        )
    panels = [
        Panel("sizes", each.keys["learner"], {"learner": each.keys["learner"]}, {"goals": GOALS})
        for each in answers[:_MOST_TOLD]
    ]
    return Figure("sample_size", [*panels, _failures_panel(keys)], title)


def report(
    audited: Result,
    answers: Sequence[Answer],
    held_out: Mapping[float | None, int],
    eps: float,
    delta: float,
    width: float,
) -> Result:
    """Add the answers to the learning curves at the simulated sizes."""
    rates = {"any" if rate is None else f"{rate:g}": rows for rate, rows in held_out.items()}
    tables = _tables(answers) | {
        "held_out": pd.DataFrame({"error_rate": list(rates), "rows": rates.values()})
    }
    described = [
        each.keys
        | {"guaranteed": _by_goal(each.guaranteed), "lower": _by_goal(each.lower)}
        | (_simulated(each) | {"against": each.against} if each.simulation else {})
        for each in answers
    ]
    question = {"eps": eps, "delta": delta, "width": width}
    notes, show = [f"For ε = {eps:g}, with probability at least 1 − δ for δ = {delta:g}:"], ["answers"]
    if len(answers) <= _MOST_TOLD:
        show = ["examples_guaranteed_enough", "held_out"]
        for each in answers:
            name = f"{series_name(each.keys)}: " if len(answers) > 1 else ""
            notes += [name + sentence for sentence in _sentences(each, eps, delta)]
        notes.append(
            f"{rates['any']:,} held-out rows certify any rule to within {width:g} of its error on them."
        )
    else:
        notes[0] += (
            " `minimax` and `one_point` are lower bounds for the worst distribution, not for this one."
        )
        notes += dict.fromkeys(f"Not simulated: {each.refusal}." for each in answers if each.refusal)
    # What describes one simulated point does not describe them all.
    info = {
        key: value
        for key, value in audited.info.items()
        if len(answers) == 1 or key not in ("distribution", "learners")
    }
    return replace(
        audited,
        tables=tables,
        documents={"sample_size": question | {"answers": described, "held_out": rates}},
        figures=[_figure(answers, f"Examples needed for ε = {eps:g}, δ = {delta:g}")],
        notes=notes + audited.notes,
        info=info | question | {"show": show},
    )
