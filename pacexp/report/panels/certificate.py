"""Each bound of a certificate as a bar from the observed error rate to the certified one."""

from matplotlib.axes import Axes

from pacexp._core.wording import percent, rounded_up
from pacexp.report import style
from pacexp.report.words import readable
from pacexp.store.data import ResultData

_PARTS = {"held-out": style.BLUE, "training": style.AMBER}


def draw(axes: Axes, result: ResultData, most: int = 4) -> bool:
    """Draw the first `most` rows of the table `bounds`."""
    if "bounds" not in result.tables or result.tables["bounds"].empty:
        return False
    table = result.tables["bounds"].head(most).reset_index(drop=True)
    observed, loss = table["errors"] / table["rows"], result.summary["loss"].iloc[0]
    own = result.info.get("losses", {}).get(loss)
    for part, rows in table.groupby("part", sort=False):
        label = f"{part} bounds, {'each ' if len(rows) > 1 else ''}at δ = {rows['delta'].iloc[0]:.2g}"
        if own is None and len(rows[["errors", "rows"]].drop_duplicates()) == 1:
            counts = f"{rows['errors'].iloc[0]:,} errors in {rows['rows'].iloc[0]:,} {part} rows"
            label = label.replace(f"{part} bounds", counts)
        left, height = observed[rows.index], min(0.45, 0.2 * len(table))
        axes.barh(
            rows.index, rows["upper"] - left, height, left, color=_PARTS[str(part)], label=readable(label)
        )
    quantity = "error rate" if own is None else f"mean {own['title']}"
    axes.plot(observed, table.index, "o", color=style.INK, ms=10, clip_on=False, label=f"observed {quantity}")
    if "test_error" in table:
        axes.plot(
            table["test_error"],
            table.index,
            "D",
            color=style.VERMILION,
            ms=10,
            mec="white",
            label="test risk",
        )
    for risk in result.select({"loss": "zero_one", "quantity": "test_risk"}).summary["mean"]:
        axes.axvline(risk, color=style.VERMILION, label="test risk")
    for position, upper in enumerate(table["upper"]):
        text = f"≤ {percent(upper) if own is None else rounded_up(upper)}"
        text = text if upper < (1 if own is None else own["trivial_risk"]) else "vacuous"
        axes.annotate(text, (upper, position), (8, 0), textcoords="offset points", va="center")
    axes.set_yticks(table.index, table["bound"].map(readable))
    end = table["upper"].max()
    start = min(0, observed.min())
    axes.set(xlim=(start, end + 0.16 * (end - start)), ylim=(len(table) - 0.3, -0.7), xlabel=quantity)
    if own is None:
        axes.set_xticks([tick for tick in axes.get_xticks() if tick <= min(1, 1.16 * end)])
        axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    axes.grid(axis="y", visible=False)
    return True
