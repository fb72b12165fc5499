"""A real TensorBoard on 127.0.0.1, under each of its loaders, and a browser."""

import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer

from pacexp import load
from pacexp.cli import main
from pacexp.report import recorder
from pacexp.report.events import EventWriter

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SMALL = ["learner=least_squares", "trials=3", "pictures=false", "losses=[zero_one]", "workers=1"]


@contextmanager
def tensorboard(logdir, fast):
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={logdir}", "--host=127.0.0.1", "--port=0"]
    # "auto" takes the Python loader where the fast one is not built, as on Arm.
    command += [f"--load_fast={'auto' if fast else 'false'}", "--reload_interval=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    """Two sweeps over the same λ, on different distributions."""
    folder = tmp_path_factory.mktemp("logs")
    with pytest.MonkeyPatch.context() as patch:
        for module in ("recorder", "sweeps"):
            patch.setattr(f"pacexp.report.{module}.write_figures", lambda result, folder: {})
        for name in ("two_gaussians", "ball_halfspace"):
            sweep = [f"distribution={name}", "learner.lam=0.1,10", f"hydra.sweep.dir={folder / name}"]
            assert main(["-m", *SMALL, "sizes=[8,32]", "bounds=[vc_classic,hypergeometric_vc]", *sweep]) == 0
    return folder


@pytest.fixture(scope="module")
def addresses(logdir):
    with ExitStack() as servers:
        yield [servers.enter_context(tensorboard(logdir, fast)) for fast in (True, False)]


def ask(address, route, **query):
    with build_opener(ProxyHandler({})).open(f"{address}data/plugin/{route}?{urlencode(query)}") as answer:
        return json.load(answer)


def wait_for(read, expected):
    """TensorBoard reads the folder once a second."""
    deadline = time.monotonic() + 60
    while (found := read()) != expected and time.monotonic() < deadline:
        time.sleep(0.25)
    assert found == expected


def test_hparams_lists_every_job_of_two_sweeps_with_its_own_risk(logdir, addresses):
    expected = {
        (distribution, row.lam, np.float32(row.mean))
        for name, distribution in {"two_gaussians": "TwoGaussians", "ball_halfspace": "BallHalfspace"}.items()
        for row in load(logdir / name).where(m=32, quantity="test_risk").summary.itertuples()
    }

    def rows(address):
        request = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 100}
        return {
            (row["hparams"]["Distribution"], row["hparams"]["lam"], np.float32(metric["value"]))
            for row in ask(address, "hparams/session_groups", request=json.dumps(request))["sessionGroups"]
            for metric in row["metricValues"]
            if metric["name"]["tag"].endswith("test risk") and not row["name"].startswith("live")
        }

    assert len(expected) == 4
    for address in addresses:
        wait_for(lambda address=address: rows(address), expected)


def curves(address, run):
    """Return the points that TensorBoard holds for each of a run's sub-runs and tags."""
    return {
        (sub_run.removeprefix(run), tag): [
            point[1:] for point in ask(address, "scalars/scalars", run=sub_run, tag=tag)
        ]
        for sub_run, tags in ask(address, "scalars/tags").items()
        for tag in tags
        if sub_run.startswith(run)
    }


def test_a_run_that_is_watched_live_ends_with_just_the_cards_of_its_result(
    logdir, addresses, tmp_path, monkeypatch
):
    update, seen = recorder.Recorder.update, []

    def watched(self, partial):
        update(self, partial)
        if not seen:
            for address in addresses:
                wait_for(lambda address=address: bool(curves(address, "live/")), True)
                seen.append(curves(address, "live/"))

    monkeypatch.setattr(recorder, "_UPDATE_SHARE", float("inf"))
    monkeypatch.setattr(recorder, "write_figures", lambda result, folder: {})
    monkeypatch.setattr(recorder.Recorder, "update", watched)
    # After the first size only λ has varied, but the axis is m.
    sweep = ["sizes=[16,32,64]", "sweep={lam:[0.1,1]}", "bounds=[vc_classic]"]
    assert main([*SMALL, *sweep, f"hydra.run.dir={logdir / 'live'}"]) == 0
    assert all(len(points) == 1 for early in seen for points in early.values())

    # The same result, written in one go.
    writer = EventWriter(logdir / "live", tmp_path)
    writer.write_curves(result := load(logdir / "live"))
    writer.write_hparams(result)
    reader = EventMultiplexer().AddRunsFromDirectory(str(tmp_path)).Reload()
    whole = {
        (sub_run, tag): [[event.step, event.value] for event in reader.Scalars(sub_run, tag)]
        for sub_run, tags in reader.Runs().items()
        for tag in tags["scalars"]
    }
    assert len(whole["summary", "values/lam = 0.1/zero_one/test_risk (step = m)"]) == 3
    for address in addresses:
        wait_for(lambda address=address: curves(address, "live/tensorboard/"), whole)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_in_a_browser_a_link_shares_the_view_that_the_controls_chose(addresses):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)

        def opened(address):
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.set_default_timeout(120_000)
            page.goto(address)
            return page, page.frame_locator("iframe")

        page, tab = opened(f"{addresses[0]}#pacexp&p.pacexp.view=run%3Dtwo_gaussians")
        tab.locator("#ticks summary").click()
        tab.locator("#bound-hypergeometric_vc").uncheck()
        tab.get_by_text("1 drawn").wait_for()
        link, figure = page.url, tab.locator("#figure-1 img").get_attribute("src")
        page.close()

        page, tab = opened(link)
        assert tab.locator("#figure-1 img").get_attribute("src") == figure
        assert tab.locator("#run").input_value() == "two_gaussians"
        assert tab.locator("[name=bound]:checked").get_attribute("value") == "vc_classic"
        playwright.expect(tab.locator("#figure-1")).to_be_in_viewport(ratio=1)
        tab.locator("figcaption a").click()
        playwright.expect(tab.locator("#statement-vc_classic")).to_be_in_viewport()
