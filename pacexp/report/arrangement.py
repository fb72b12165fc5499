"""Choose a figure's panels: the default ones, and those that the options of `plot` ask for."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from pacexp._core.errors import InputError, as_list, require_choice, unwrapped
from pacexp._core.schema import Column
from pacexp.report.selection import OBJECTIVES, RISKS, axis_of, distinguishing, series_name, split, varying
from pacexp.report.series import CurveOptions, curves_of
from pacexp.store.data import ResultData
from pacexp.store.layout import Figure, Panel

_LEARNERS_IN_PANELS = 6
_MOST_PANELS = 12
#: The options that say what is drawn, each with the options that no longer fit once it changes.
CONTENT_OPTIONS = {
    "x": ("x_label", "log_x", "marks", "slopes"),
    "hue": (),
    "loss": ("y_label", "y_range"),
    "quantities": ("y_label", "y_range", "log_y", "slopes"),
}


def _panel_filters(summary: pd.DataFrame, x: str | None, hue: str | None) -> list[dict[str, Any]]:
    """Return each panel's `where`. One key is the axis, one has the colours, and the others get panels."""
    keys, cells = list(summary.columns[: summary.columns.get_loc("loss")]), []
    by_study = "study" in varying(summary, keys) and "study" not in (x, hue)
    for outer, rows in split(summary, ["study"] if by_study else []):
        axis = x if x and x in keys else axis_of(rows, keys, hue)
        # With a hue, the learner may be the only key that is left for the axis.
        taken = (x, hue, axis) if hue else (x,)
        apart = "learner" not in taken and rows["learner"].nunique() <= _LEARNERS_IN_PANELS
        others = [key for key in distinguishing(rows, keys, [axis, hue or axis]) if key != "seed"]
        in_panels = ["learner"] if apart else []
        facets = in_panels + [key for key in others if key not in in_panels][0 if hue else 1 :]
        own = [setting for setting, _ in split(rows, facets)]
        if len(own) > _MOST_PANELS:
            own = [setting for setting, _ in split(rows, in_panels)]
        cells += [{key: unwrapped(value) for key, value in (outer | cell).items()} for cell in own]
    return cells


def risk_figure(summary: pd.DataFrame, **options: Any) -> Figure:
    """Lay out the risks and bounds along whatever varies, with a row of panels for each loss.

    `options` go to every panel.
    """
    wanted = summary[summary["quantity"].isin(as_list(options.get("quantities", RISKS)))]
    losses = as_list(options.get("loss") or wanted["loss"].unique())
    wanted = wanted[wanted["loss"].isin(losses)]
    if wanted.empty:
        return Figure("risk", [])
    labels = list(wanted["learner"].unique())
    rows = [options | {"loss": loss} for loss in losses]
    if "step" in summary and not {"loss", "quantities"} & set(options):
        recorded = [name for name in OBJECTIVES if (summary["quantity"] == name).any()]
        rows += [
            {"log_y": name == "objective_gap"} | options | {"quantities": [name], "bounds": "none"}
            for name in recorded
        ]
    # The points of all trials belong on one pair of axes, where they can be compared.
    together = options.get("statistic") == "trials"
    cells = [{}] if together else _panel_filters(wanted, options.get("x"), options.get("hue"))
    titles = [
        series_name({key: value for key, value in cell.items() if key != "learner" or len(labels) > 1})
        for cell in cells
    ]
    panels = [
        Panel("curve", title, cell, row) for row in rows for title, cell in zip(titles, cells, strict=True)
    ]
    columns = len(cells) if 1 < len(cells) <= 3 else None
    return Figure("risk", panels, labels[0] if len(labels) == 1 else "", columns)


def _without_constant_axis(panel: Panel, result: ResultData) -> Panel:
    """Drop a stored `x` along which nothing changes, so that the panel picks its own axis."""
    x = panel.options.get("x")
    if panel.kind != "curve" or x not in result.keys or varying(result.select(panel.where).summary, [x]):
        return panel
    return replace(
        panel, options={k: v for k, v in panel.options.items() if k not in ("x", *CONTENT_OPTIONS["x"])}
    )


def stored_figures(result: ResultData) -> list[Figure]:
    """Return the result's figures, fitted to what is swept, with a panel for any learner that they lack."""
    figures = [
        replace(each, panels=[_without_constant_axis(panel, result) for panel in each.panels])
        for each in result.figures
    ]
    curves = [(each, panel) for each in figures for panel in each.panels if panel.kind == "curve"]
    risks = ResultData(summary=result.select({"quantity": RISKS}).summary)
    if not curves or risks.summary.empty:
        return figures
    shown = {label for _, panel in curves for label in risks.select(panel.where).summary["learner"]}
    missing = risks.summary[~risks.summary["learner"].isin(shown)]
    more = [
        replace(panel, title=series_name(panel.where))
        for panel in risk_figure(missing, loss=next(iter(missing["loss"]), None)).panels
    ]
    return [replace(each, panels=each.panels + more) if each is curves[0][0] else each for each in figures]


def with_options(figure: Figure, options: Mapping[str, Any], kinds: Mapping[str, list[str]]) -> Figure:
    """Give each panel those of the options that `kinds` lists for its kind."""
    of_loss = [panel for panel in figure.panels if panel.options.get("loss", "") == options.get("loss")]
    panels: list[Panel] = []
    title = figure.title
    for panel in of_loss or figure.panels:
        taken = {name: value for name, value in options.items() if name in kinds.get(panel.kind, ())}
        changed = [
            name for name in CONTENT_OPTIONS if name in taken and taken[name] != panel.options.get(name)
        ]
        stale = [option for name in changed for option in CONTENT_OPTIONS[name]]
        where = {k: v for k, v in panel.where.items() if k not in (taken.get("x"), taken.get("hue"))}
        kept = {name: value for name, value in panel.options.items() if name not in stale}
        new = Panel(panel.kind, series_name(where) if changed else panel.title, where, kept | taken)
        # A title makes a claim about what was drawn before.
        title = "" if changed else title
        if new not in panels:
            panels.append(new)
    return Figure(figure.name, panels, title, figure.columns if len(panels) == len(figure.panels) else None)


def check_names(result: ResultData, options: Mapping[str, Any]) -> None:
    """Refuse a key, loss, quantity or bound that the result lacks, and warn of a bound that has no values."""
    summary = result.summary
    measured = [name for name in summary["quantity"].unique() if not Column.of(name).kind]
    if options.get("x") in set(summary["quantity"]) - set(measured):
        measured.append(options["x"])
    allowed = {"x": [*result.keys, *measured], "hue": result.keys, "loss": list(summary["loss"].unique())}
    for option, choices in allowed.items():
        if option in options:
            require_choice(option, options[option], choices)
    hue = options.get("hue")
    if hue and varying(summary, [hue]) and hue == options.get("x", axis_of(summary, result.keys, hue)):
        raise InputError(f"hue: {hue} runs along the axis here, so it cannot also colour the lines")
    for name in as_list(options.get("quantities", [])):
        if name not in set(summary["quantity"]):
            require_choice("each of quantities (a run's `record` adds more)", name, measured)
    for name in options.get("marks", ()):
        require_choice("each of marks", name, measured)
    drawable = set(result.select({"loss": options.get("loss", allowed["loss"])}).summary["quantity"])
    for name in as_list(options.get("bounds", [])):
        if name not in ("best", "all", "none") and Column(name, kind="bound").quantity not in drawable:
            require_choice("each of bounds", name, result.audit["bound"].unique())
            rows = result.select({"bound": name}).audit
            row = rows.iloc[(rows["loss"] == options.get("loss")).argmax()]
            reason = (
                row["reason"] if row["verdict"] == "not_applicable" else f"it is on the {row['loss']} loss"
            )
            warnings.warn(f"{name} is not drawn: {reason}", stacklevel=4)


def warn_of_unused(result: ResultData, panels: Sequence[Panel], options: Mapping[str, Any]) -> None:
    """Warn of each of the user's options, and each name in them, that none of these panels can show."""
    if not options or any(panel.kind != "curve" for panel in panels):
        return
    found = [curves_of(result.select(panel.where), CurveOptions(**panel.options)) for panel in panels]
    drawn = [curves for curves in found if curves is not None]
    series = [each for curves in drawn for each in curves.series]
    present = {name for each in series for name in each.quantities}
    bounds = {name for each in series for name in each.bounds}
    unused = {}
    if all(curves.as_bars for curves in drawn):
        unused = dict.fromkeys(("x_label", "log_x", "marks", "slopes"), "one point is drawn as bars; give x")
    elif not any(curves.numeric for curves in drawn):
        unused = dict.fromkeys(("log_x", "marks", "slopes"), f"the values of {drawn[0].x} are not numbers")
    messages = [f"{option} is not used: {reason}" for option, reason in unused.items() if options.get(option)]
    messages += [
        f"{name} is not drawn: it has no values in these panels"
        for name in as_list(options.get("quantities", []))
        if name not in present
    ]
    messages += [
        f"{name} is not drawn: it has no slack, which is what these panels show of a bound"
        for name in as_list(options.get("bounds", []))
        if name not in bounds and Column(name, kind="bound").quantity in present
    ]
    # One set of labels may serve many figures, so only a name that the whole result lacks is a mistake.
    known = {*result.summary["quantity"], *result.audit["bound"]}
    known |= {series_name(each.setting) for each in series}
    for key in result.keys:
        for value in result.summary[key].dropna().unique():
            known |= {str(value), series_name({key: value})}
    messages += [
        f"labels: nothing is named {name!r}" for name in options.get("labels", ()) if name not in known
    ]
    for message in messages:
        warnings.warn(message, stacklevel=4)
