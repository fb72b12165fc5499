"""The plugin's routes, in process, and once in a browser."""

import base64
import html
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from tensorboard.plugins.base_plugin import TBContext
from werkzeug.test import Client

from pacexp import Result, learning_curve, load
from pacexp.bounds import bound, shipped_bounds
from pacexp.distributions import TwoGaussians
from pacexp.learners import SoftSVM
from pacexp.report.board.plugin import Plugin
from pacexp.report.figures import pictures
from pacexp.report.page import render
from pacexp.store.folder import write_record, write_tables

RELEASE_1 = Path(__file__).parents[2] / "released" / "folders" / "1.0.0" / "pictures"
MARKUP = '<script>alert("&")</script>'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@bound(mode="SURE", title=f"title {MARKUP}")
def too_low(m):
    """Stated as <b>L_D ≤ 0</b>."""
    return 0.0


def curve(lam=0.01, **options):
    options = {"bounds": ["vc_classic", "margin", "finite_class"], "losses": ["zero_one"]} | options
    return learning_curve(TwoGaussians(), SoftSVM(lam=lam), [16, 64], 3, **options)


def keep(result, folder):
    """A run folder without its figures, which the tab does not read."""
    write_tables(result, folder)
    write_record(result, folder)


def plugin_for(logdir):
    return Plugin(TBContext(logdir=str(logdir)))


def visit(logdir, **query):
    return Client(plugin_for(logdir).get_plugin_apps()["/page"]).get(query_string=query)


def figures_in(page):
    return [
        base64.b64decode(html.unescape(png)) for png in re.findall(r'src="data:image/png;base64,(.*?)"', page)
    ]


def choices(page, name):
    return re.findall(r'<option value="(.*?)"', re.search(rf'<select id="{name}".*?</select>', page, re.S)[0])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    learners = {f"learner {MARKUP}": SoftSVM()}
    result = learning_curve(TwoGaussians(), learners, [16, 64], 3, bounds=[too_low, "finite_class"])
    return replace(result, notes=[f"note {MARKUP}"]).save(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "multirun.yaml").touch()
    for job, lam in enumerate([0.01, 1.0]):
        keep(curve(lam), folder / str(job))
    return folder


def test_the_report_stands_alone_and_is_the_tabs_page_with_the_runs_own_figure(run):
    report, tab = (run / "report.html").read_text("utf-8"), visit(run / "tensorboard").text
    assert figures_in(report)[0] == (run / "figures/risk.png").read_bytes()
    assert report.partition("<main>")[2] == tab.partition("<main>")[2] != ""
    assert not re.search(r'<script|<link|<form|href=|url\(|src="(?!data:)', report)


def test_the_page_states_each_bound_with_its_verdict_or_reason_and_text_stays_text(run):
    page, audit = (run / "report.html").read_text("utf-8"), load(run).audit.set_index("bound")
    assert "<b>L_D" not in page
    text = html.unescape(page)
    for expected in (f"learner {MARKUP}", f"title {MARKUP}", f"note {MARKUP}", "Stated as <b>L_D ≤ 0</b>."):
        assert expected in text
    assert text.index("VIOLATED: too_low") < text.index("<img")
    assert "violated</span> at 2 of 2 points" in text
    unused = text.partition('id="inapplicable"')[2]
    assert audit.loc["finite_class", "reason"].iloc[0] in unused
    assert shipped_bounds()["finite_class"].statement in unused


def test_a_release_1_folder_opens_with_its_figures_and_bounds():
    page = visit(RELEASE_1).text
    assert len(figures_in(page)) == 2
    assert "<code>vc_classic</code>" in page


def test_the_heading_is_in_words_and_the_exact_settings_are_folded_below_it():
    heading, _, rest = html.unescape(render(curve(bounds=[]), {})).partition('<details id="settings"')
    assert re.findall("<dd>(.*)</dd>", heading)[:2] == [
        "two Gaussians, d = 5, distance = 2",
        "Soft-SVM, λ = 0.01",
    ]
    assert re.findall("<dd>(.*)</dd>", rest)[0] == repr(TwoGaussians())


def test_a_sweeps_controls_are_the_options_of_plot(sweep):
    page = visit(sweep, x="lam", hue="m", bound="margin").text
    assert (choices(page, "run"), choices(page, "x")) == ([".", "0", "1"], ["", "m", "lam"])
    assert figures_in(page) == list(pictures(load(sweep), x="lam", hue="m", bounds=["margin"]).values())


def test_a_run_that_has_only_begun_or_is_damaged_says_so(tmp_path):
    write_record(Result(finished=False), tmp_path)
    begun = visit(tmp_path)
    assert "not finish" in begun.text
    assert visit(tmp_path, version=begun.headers["X-Version"]).status_code == 204
    keep(Result(), tmp_path)
    (tmp_path / "summary.csv").unlink()
    assert "damaged" in visit(tmp_path, version=begun.headers["X-Version"]).text


def test_only_runs_under_the_log_folder_are_served(run, tmp_path):
    keep(Result(), tmp_path / "logs/inside")
    keep(Result(), tmp_path / "outside")
    (tmp_path / "logs/link").symlink_to(run)
    assert choices(visit(tmp_path / "logs").text, "run") == ["inside"]
    for name in ("../outside", str(tmp_path / "outside"), "link", "inside/../../outside"):
        assert visit(tmp_path / "logs", run=name).status_code == 404


def test_the_tab_is_hidden_for_other_peoples_logs(run, tmp_path, monkeypatch):
    for name, content in {"sacred": '{"status": "COMPLETED"}', "list": "[]", "text": "?"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.json").write_text(content)
    assert plugin_for(run).is_active()
    assert not plugin_for(tmp_path).is_active()
    monkeypatch.chdir(run)
    assert not plugin_for("").is_active()


def test_tensorboards_start_imports_nothing_heavy_and_a_visit_no_torch(run):
    script = f"""
import sys
from tensorboard.plugins.base_plugin import TBContext
from werkzeug.test import Client
from pacexp.report.board.plugin import Plugin
plugin = Plugin(TBContext(logdir={str(run)!r}))
assert plugin.is_active()
assert not {{"pandas", "matplotlib", "jinja2", "torch"}} & set(sys.modules)
assert "Stated as" in Client(plugin.get_plugin_apps()["/page"]).get().text
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_in_a_browser_the_tab_fills_in_and_obeys_its_controls(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    result = curve(losses=["zero_one", "hinge"])
    write_record(Result(finished=False), tmp_path)
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", tmp_path, "--host=127.0.0.1", "--port=0"]
    with subprocess.Popen([*command, "--load_fast=false"], stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))
            with playwright.sync_playwright() as driver:
                page = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()
                page.set_default_timeout(120_000)
                page.goto(f"{address}?smoothing=0#pacexp")
                tab = page.frame_locator("iframe")
                tab.locator(".warning").wait_for()

                keep(result, tmp_path)
                tab.locator("#loss").select_option("zero_one")
                tab.get_by_role("heading", name="hinge loss").wait_for(state="detached")
                tab.get_by_role("columnheader", name="VC, classic").wait_for()
                tab.get_by_label("margin").check()
                tab.get_by_role("columnheader", name="VC, classic").wait_for(state="detached")

                assert tab.locator(".warning").count() == 0
                assert (
                    tab.locator("img").first.evaluate("image => image.decode().then(() => image.width)") > 600
                )
                drawn = pictures(load(tmp_path), loss="zero_one", bounds=["margin"])
                assert figures_in(tab.locator("main").inner_html()) == list(drawn.values())
        finally:
            server.terminate()
