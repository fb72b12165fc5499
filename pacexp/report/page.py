"""Render a result as self-contained HTML, for report.html, the TensorBoard tab and notebooks."""

import base64
import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from pacexp._core.errors import InputError
from pacexp._core.schema import MODES
from pacexp._core.wording import counted
from pacexp.report.arrangement import stored_figures
from pacexp.report.description import (
    VERDICTS,
    audit_lines,
    bound_label,
    near_misses,
    setup_lines,
    status_lines,
)
from pacexp.report.figures import plot
from pacexp.report.selection import loss_title, series_name
from pacexp.report.series import CurveOptions, curves_of
from pacexp.report.tables import tables_of
from pacexp.store.data import ResultData
from pacexp.store.folder import write_bytes
from pacexp.store.layout import Figure

_MOST_PLACES = 3
_MOST_NOTEBOOK_ROWS = 24
Row = dict[str, Any]


@dataclass(frozen=True)
class AuditedBound:
    """Sums up a bound's rows of the audit. `verdicts` counts the points at which each was given."""

    name: str
    title: str
    statement: str
    loss: str
    mode: str
    verdicts: dict[str, int]
    points: int
    reasons: list[str]


def _infos(info: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield info
    for part in (*info.get("studies", {}).values(), *info.get("runs", {}).values()):
        yield from _infos(part)


def _statements(result: ResultData) -> dict[str, str]:
    return {name: text for info in _infos(result.info) for name, text in info.get("statements", {}).items()}


def _name_points(own: list[Row], others: list[Row], keys: list[str]) -> str:
    """Name some of a bound's points by a key that sets them apart from the others, or else count them."""
    for key in keys:
        values = list(dict.fromkeys(row[key] for row in own))
        if (
            len(values) <= _MOST_PLACES
            and pd.notna(values).all()
            and not any(row[key] in values for row in others)
        ):
            return "; ".join(series_name({key: value}) for value in values)
    return f"{len(own)} of {len(own) + len(others)} points"


def _reasons(rows: list[Row], keys: list[str]) -> Iterator[str]:
    """Yield the worst violation, and the reason for each point that was not tested."""
    if violated := [row for row in rows if row["verdict"] == "violated"]:
        worst = min(violated, key=lambda row: row["p_value"])
        place = series_name({key: worst[key] for key in keys if pd.notna(worst[key])})
        yield f"{place}: {worst['reason']}"
    for reason in dict.fromkeys(
        row["reason"] for row in rows if row["verdict"] not in ("violated", "vacuous")
    ):
        own = [row for row in rows if row["reason"] == reason]
        others = [row for row in rows if row["reason"] != reason]
        if reason and others:
            preface = "Not for " if own[0]["verdict"] == "not_applicable" else ""
            yield f"{preface}{_name_points(own, others, keys)}: {reason}"
        elif reason:
            yield reason


def audited_bounds(result: ResultData) -> list[AuditedBound]:
    """Return every bound, the violated ones first and then those that are consistent most often."""
    statements, keys = _statements(result), [key for key in result.keys if key in result.audit]
    by_bound = defaultdict(list)
    for row in result.audit.to_dict("records"):
        by_bound[row["bound"], row["loss"]].append(row)
    bounds = []
    for (name, loss), rows in by_bound.items():
        counts = Counter(row["verdict"] for row in rows)
        bound = AuditedBound(
            name=name,
            title=rows[0]["title"],
            statement=statements.get(name, ""),
            loss=loss_title(result, loss),
            mode=MODES[rows[0]["mode"]],
            verdicts={verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]},
            points=len(rows),
            reasons=list(_reasons(rows, keys)),
        )
        bounds.append(bound)
    return sorted(bounds, key=lambda each: [-each.verdicts.get(key, 0) for key in ("violated", "consistent")])


def _title(result: ResultData) -> str:
    info = result.info
    if "runs" in info:
        return f"{counted(len(result.tables['runs']), 'pacexp run')}, side by side"
    config = info.get("config") or {}
    name = info.get("command", {}).get("overrides", {}).get("exp") or config.get("protocol", "")
    return f"A pacexp run: {name}" if name else "A pacexp run"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pacexp.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html")


@dataclass(frozen=True)
class Picture:
    """Holds a figure's PNG, and the label of each bound that it draws."""

    png: bytes
    bounds: dict[str, str]

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.png).decode()


def drawn_bounds(result: ResultData, figure: Figure) -> dict[str, str]:
    """Return the label of each bound that the figure's curves draw."""
    labels: dict[str, str] = {}
    for panel in [panel for panel in figure.panels if panel.kind == "curve"]:
        if curves := curves_of(result.select(panel.where), CurveOptions(**panel.options)):
            for name in [name for series in curves.series for name in series.bounds]:
                label = bound_label(curves.declared.loc[name], with_delta=False)
                taken = label in labels.values()
                labels.setdefault(name, f"{label}, {loss_title(result, curves.loss)}" if taken else label)
    return labels


def stored_pictures(result: ResultData, pngs: Mapping[str, bytes]) -> dict[str, Picture]:
    """Pair the PNG of each of the result's own figures with its bounds."""
    figures = {figure.name: figure for figure in stored_figures(result)}
    return {name: Picture(png, drawn_bounds(result, figures[name])) for name, png in pngs.items()}


def render(
    result: ResultData,
    pictures: Mapping[str, Picture],
    wanted: Mapping[str, Any] | None = None,
    tab: Any = None,
    remarks: Sequence[str] = (),
) -> str:
    """Return the page, whose tables keep the `wanted` rows. The tab adds its controls and `remarks`."""
    wanted = wanted or {}
    audited = result.select({"loss": wanted["loss"]}) if "loss" in wanted else result
    bounds = audited_bounds(audited)
    provenance = {key: result.info[key] for key in ("config", "versions", "device") if result.info.get(key)}
    return _template().render(
        title=_title(result),
        tab=tab,
        status=status_lines(result),
        warnings=[*remarks, *(line for line in audit_lines(audited) if line.startswith("VIOLATED"))],
        problem=setup_lines(result, exact=False),
        settings=setup_lines(result),
        pictures=pictures,
        notes=result.notes,
        tables=tables_of(result.select(wanted)),
        audited=[bound for bound in bounds if bound.verdicts],
        near_misses=near_misses(audited),
        inapplicable=[bound for bound in bounds if not bound.verdicts],
        provenance=json.dumps(provenance, indent=2, ensure_ascii=False, default=str) if provenance else "",
    )


def write_page(result: ResultData, pngs: Mapping[str, bytes], folder: Path) -> None:
    write_bytes(
        folder / "report.html", render(result, stored_pictures(result, pngs)).encode(errors="replace")
    )


def _paragraph(lines: list[str]) -> str:
    return f"<p>{'<br>'.join(map(escape, lines))}</p>" if any(lines) else ""


def notebook_html(result: ResultData) -> str:
    """Return what a notebook shows: the words and tables of the terminal, and the first figure."""
    facts = [f"{label}: {text}" for label, text in setup_lines(result, exact=False).items()]
    parts = [_paragraph(status_lines(result) + facts)]
    for table in (each.thinned(_MOST_NOTEBOOK_ROWS) for each in tables_of(result)):
        parts += [
            f"<h4>{escape(table.title)}</h4>",
            table.cells.to_html(index=False),
            _paragraph([table.remark]),
        ]
    parts.append(_paragraph(audit_lines(result) + result.notes))
    with suppress(InputError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        png = base64.b64encode(plot(result)._repr_png_()).decode()  # type: ignore[attr-defined]
        parts.append(
            f'<img alt="the first figure" style="max-width: 100%" src="data:image/png;base64,{png}">'
        )
    # These classes keep MathJax from reading a user's dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
