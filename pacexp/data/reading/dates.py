"""Give a date one spelling as text, and keep it from being taken for a number."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_MOMENT = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d|\d+ days)[ T](?P<minute>\d\d:\d\d)(?P<second>:\d\d)?(?P<fraction>\.\d+)?"
    r"(?P<zone>Z|[+-]\d\d(:?\d\d)?)?"
)
MONTH = re.compile(r"^(0?[1-9]|1[0-2])\.(19|20)\d\d$")


def usual_date(text: str) -> str:
    """Spell an ISO date and time as 2021-01-05 10:30:00, and midnight as the day. Other text is kept."""
    if not (found := _MOMENT.fullmatch(text)):
        return text
    time = found["minute"] + (found["second"] or ":00") + (found["fraction"] or "").rstrip("0").rstrip(".")
    if zone := found["zone"]:
        digits = "+0000" if zone == "Z" else zone.replace(":", "").ljust(5, "0")
        time += f"{digits[:3]}:{digits[3:]}"
    return found["day"] if time == "00:00:00" else f"{found['day']} {time}"


def without_padding(text: str) -> str:
    """Drop a date's trailing zeros, which pandas writes or not according to the other rows."""
    found = _MOMENT.fullmatch(text)
    return usual_date(text) if found and found["second"] and "T" not in text else text


def months_in(column: pa.ChunkedArray) -> list[str]:
    """Return the column's distinct cells if each could be a month such as 01.2021, and else none."""
    present = column.drop_null()
    if not len(present) or not MONTH.match(present[0].as_py()):
        return []
    cells = pc.unique(present).to_pylist()
    return cells if all(map(MONTH.match, cells)) else []
