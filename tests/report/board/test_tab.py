"""The plugin's routes, in process."""

import base64
import csv
import html
import io
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from tensorboard.plugins.base_plugin import TBContext
from werkzeug.test import Client

import pacexp
from pacexp import Result, learning_curve, load
from pacexp.bounds import bound, shipped_bounds
from pacexp.distributions import TwoGaussians
from pacexp.learners import SoftSVM
from pacexp.report.board.plugin import Plugin
from pacexp.report.page import render
from pacexp.store.folder import write_record, write_tables
from pacexp.store.locks import writing_to

STORED = Path(__file__).parents[2] / "released" / "folders"
MARKUP = '<script>alert("&")</script>'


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


def visit(logdir, route="/page", **query):
    return Client(plugin_for(logdir).get_plugin_apps()[route]).get(query_string=query)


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
    assert report.partition("<main")[2] == tab.partition("<main")[2] != ""
    assert set(re.findall('href="#(.*?)"', report)) - set(re.findall('id="(.*?)"', report)) == {"top"}
    assert 'href="#statement-too_low"' in report
    assert not re.search(r'<script|<link|<form|href="(?!#)|url\(|src="(?!data:)', report)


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
    page = visit(STORED / "1.0.0/pictures").text
    assert len(figures_in(page)) == 2
    assert "<code>vc_classic</code>" in page
    assert "Stopped." in visit(STORED, run="1.1.0/interrupted").text


def test_the_heading_is_in_words_and_the_exact_settings_are_folded_below_it():
    heading, _, rest = html.unescape(render(curve(bounds=[]), {})).partition('<details id="settings"')
    assert re.findall("<dd>(.*)</dd>", heading)[:2] == [
        "two Gaussians, d = 5, distance = 2",
        "Soft-SVM, λ = 0.01",
    ]
    assert re.findall("<dd>(.*)</dd>", rest)[0] == repr(TwoGaussians())


def test_a_sweeps_controls_are_the_options_of_plot_and_the_copied_call_draws_the_same(sweep):
    page = visit(sweep, x="lam", hue="m", bound="margin").text
    assert (choices(page, "run"), choices(page, "x")) == ([".", "0", "1"], ["", "m", "lam"])
    code = html.unescape(re.search("<textarea.*?>(.*)</textarea>", page, re.S)[1])
    assert code.endswith(".plot(x='lam', hue='m', bounds=['margin'])")
    drawn = io.BytesIO()
    eval(code.splitlines()[1], {"pacexp": pacexp}).savefig(drawn, format="png", dpi=130)
    assert figures_in(page)[0] == drawn.getvalue()
    assert len(figures_in(page)) == 2


def ticked(page):
    return set(re.findall(r'name="bound" value="(\w+)" checked', page))


def test_the_boxes_show_the_bounds_in_the_figure(sweep):
    assert ticked(visit(sweep, run="0").text) == {"vc_classic", "margin"}
    assert ticked(visit(sweep, run="0", bound="margin").text) == {"margin"}


def test_runs_are_compared_as_load_joins_them_and_the_view_can_be_saved(sweep):
    view = {"run": "1", "compare": "0", "bound": "margin"}
    rows = list(csv.DictReader(io.StringIO(visit(sweep, "/file", format="csv", **view).text)))
    risks = load([sweep / "1", sweep / "0"]).where(quantity="test_risk").summary
    assert [(float(row["lam"]), int(row["m"])) for row in rows] == list(
        zip(risks["lam"], risks["m"], strict=True)
    )
    assert [float(row["test risk"]) for row in rows] == pytest.approx(risks["mean"].tolist(), abs=1e-4)
    assert "margin" in rows[0] and "VC, classic" not in rows[0]
    for kind, mark in {"pdf": b"%PDF", "svg": b"<svg", "tex": b"\\toprule"}.items():
        assert mark in visit(sweep, "/file", format=kind, **view).data
    assert visit(sweep, "/file", format="exe").status_code == 400
    assert visit(sweep, "/file", format="csv", compare="../elsewhere").status_code == 404


def test_a_running_job_shows_its_progress_and_a_killed_one_its_resume_command(tmp_path):
    write_record(Result(info={"command": {"overrides": {"exp": "svm"}}}, finished=False), tmp_path)
    (tmp_path / "progress.json").write_text('{"done": 1500, "total": 4000, "label": "m = 64"}')
    with writing_to(tmp_path):
        running = visit(tmp_path)
    assert "1,500 of 4,000 trials" in running.text and "resume=" not in running.text
    # A killed process leaves its lock file, but not its lock.
    (tmp_path / ".lock").touch()
    killed = visit(tmp_path, version=running.headers["X-Version"]).text
    assert f"python -m pacexp resume={tmp_path}" in killed and "<progress" not in killed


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
