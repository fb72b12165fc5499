from experiments.bounds_page import PAGE, regenerated
from pacexp.bounds.declaration import MODES
from pacexp.protocols.refutation.battery import BATTERY


def test_the_tables_are_those_of_the_code():
    page = PAGE.read_text("utf-8")
    assert page == regenerated(page), "run: python experiments/bounds_page.py"


def test_every_mode_and_family_is_explained():
    page = PAGE.read_text("utf-8").partition("## The shipped bounds")[0]
    assert [name for name in (*MODES, *BATTERY) if f"`{name}`" not in page] == []
