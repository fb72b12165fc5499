"""A result as one self-contained HTML page: report.html, and the body of the TensorBoard tab."""

import base64
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from pacexp._core.schema import MODES
from pacexp._core.wording import counted
from pacexp.report.description import VERDICTS, audit_lines, problem, status_lines
from pacexp.report.selection import declarations, loss_title, series_name
from pacexp.report.tables import tables_of
from pacexp.store.data import ResultData
from pacexp.store.folder import write_bytes

_MOST_PLACES = 3
Row = dict[str, Any]


@dataclass(frozen=True)
class AuditedBound:
    """A bound's rows of the audit, as one. `verdicts` counts the points at which each was given."""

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
    stored = {name: text for info in _infos(result.info) for name, text in info.get("statements", {}).items()}
    titles = declarations(result)["title"].to_dict()
    if titles.keys() <= stored.keys():
        return stored
    # Release 1 stored none. This import brings torch, so it waits until it is needed.
    from pacexp.bounds import shipped_bounds

    # A user's bound may bear the name of a shipped one.
    shipped = {
        name: each.statement for name, each in shipped_bounds().items() if each.title == titles.get(name)
    }
    return shipped | stored


def _where(own: list[Row], others: list[Row], keys: list[str]) -> str:
    """Name some of a bound's points by one key, where one sets them apart in a few words."""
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
    """The worst violation, and why any points were not tested."""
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
            yield f"{preface}{_where(own, others, keys)}: {reason}"
        elif reason:
            yield reason


def audited_bounds(result: ResultData) -> list[AuditedBound]:
    """Violated bounds come first, then those that say something most often."""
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
        return f"A sweep of {counted(len(result.tables['runs']), 'run')}"
    config = info.get("config") or {}
    name = info.get("command", {}).get("overrides", {}).get("exp") or config.get("protocol", "")
    return f"A pacexp run: {name}" if name else "A pacexp run"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pacexp.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html")


def render(
    result: ResultData, pictures: Mapping[str, bytes], controls: Any = None, warnings: list[str] | None = None
) -> str:
    """The page, with these PNG figures. The tab gives its `controls`."""
    bounds = audited_bounds(result)
    violations = [line for line in audit_lines(result) if line.startswith("VIOLATED")]
    provenance = {key: result.info[key] for key in ("config", "versions", "device") if result.info.get(key)}
    return _template().render(
        title=_title(result),
        controls=controls,
        warnings=[*(warnings or []), *status_lines(result), *violations],
        problem=problem(result, exact=False),
        settings=problem(result),
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        notes=result.notes,
        tables=tables_of(
            result.select({"bound": controls.ticked}) if controls and controls.ticked else result
        ),
        audited=[bound for bound in bounds if bound.verdicts],
        inapplicable=[bound for bound in bounds if not bound.verdicts],
        provenance=json.dumps(provenance, indent=2, ensure_ascii=False, default=str) if provenance else "",
    )


def write_page(result: ResultData, pictures: Mapping[str, bytes], folder: Path) -> None:
    write_bytes(folder / "report.html", render(result, pictures).encode(errors="replace"))
