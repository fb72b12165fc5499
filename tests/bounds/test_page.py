import re

from pacexp import refute
from pacexp._core.schema import MODES
from pacexp.bounds import shipped_bounds
from pacexp.refutation.battery import BATTERY
from tests.bounds.page import PAGE, regenerated, source


def test_the_tables_are_those_of_the_code(request):
    if request.config.getoption("record"):
        PAGE.write_text(regenerated(PAGE.read_text("utf-8")), "utf-8")
    page = PAGE.read_text("utf-8")
    assert page == regenerated(page), "run: pytest tests/bounds/test_page.py --record"


def test_every_bound_says_where_it_comes_from():
    assert [name for name, bound in shipped_bounds().items() if not source(bound)] == []


def test_every_mode_and_family_is_explained():
    page = PAGE.read_text("utf-8").partition("## The shipped bounds")[0]
    assert [name for name in MODES if f"`{name}`" not in page] == []
    listed = re.findall(r"^ *- ([\w, ]+):", refute.__doc__, re.MULTILINE)
    assert ", ".join(listed).split(", ") == list(BATTERY)
