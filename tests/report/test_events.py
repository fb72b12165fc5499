import itertools
import re
import shutil
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing import plugin_event_multiplexer
from tensorboard.plugins.hparams import metadata

from pacexp import learning_curve, load, training_curve
from pacexp.distributions import TwoGaussians
from pacexp.learners import LeastSquares, Logistic, Perceptron, SoftSVM
from pacexp.report.charts import writing_order
from pacexp.report.events import EventWriter, write_sweep_events
from pacexp.store.folder import write_record, write_tables


class Board:
    """A log folder as TensorBoard's own reader sees it."""

    def __init__(self, folder):
        self.reader = plugin_event_multiplexer.EventMultiplexer(size_guidance={"tensors": 0})
        self.reader.AddRunsFromDirectory(str(folder)).Reload()
        self.cards = defaultdict(dict)
        for run, tags in self.reader.PluginRunToTagToContent("scalars").items():
            for tag in tags:
                events = self.reader.Tensors(run, tag)
                self.cards[tag][run] = [(event.step, number(event.tensor_proto)) for event in events]
        # The browser deals out its seven colours in this order.
        started = sorted(self.reader.Runs(), key=lambda run: (self.reader.FirstEventTimestamp(run), run))
        self.colours = {run: place % 7 for place, run in enumerate(started)}

    def group(self, name):
        """Return the cards of the group that matches `name`, by their titles."""
        tags = sorted(tag for tag in self.cards if re.fullmatch(name, tag.partition("/")[0]))
        return {tag.partition("/")[2]: self.cards[tag] for tag in tags}

    @property
    def charts(self):
        return self.group(r".* \(\w{6}\)")

    def assert_readable(self):
        for tag, lines in self.cards.items():
            if not tag.startswith(("values", "~hparams")):
                assert len({self.colours[run] for run in lines}) == len(lines), tag


def number(tensor):
    return tensor.float_val[0] if tensor.float_val else float(np.frombuffer(tensor.tensor_content, "f4")[0])


def board_of(result, folder):
    EventWriter(folder, folder).write_curves(result)
    return Board(folder)


def named(lines):
    """Without the number that orders them."""
    return {re.sub(r".*#\d+ ", "", run): points for run, points in sorted(lines.items())}


def steps(points):
    return [step for step, _ in points]


@pytest.fixture(scope="module")
def result():
    return learning_curve(TwoGaussians(), SoftSVM(lam=0.01), sizes=[16, 64, 1024], trials=30)


@pytest.fixture(scope="module")
def board(result, tmp_path_factory):
    return board_of(result, tmp_path_factory.mktemp("events"))


def test_the_values_equal_the_summary(result, board):
    for (loss, quantity), rows in result.summary.groupby(["loss", "quantity"]):
        points = board.cards[f"values/{loss}/{quantity} (step = m)"]["summary"]
        assert points == [(m, np.float32(mean)) for m, mean in zip(rows["m"], rows["mean"], strict=True)]


def test_the_first_card_has_the_0_1_risks_and_then_clipped_bounds_on_a_logarithmic_step(result, board):
    charts = board.charts
    assert list(charts) == ["2. 0-1 loss (step = log₂ m)", "2. hinge loss (step = log₂ m)"]
    lines = named(next(iter(charts.values())))
    assert list(lines)[:3] == ["empirical risk", "test risk", "Bayes risk"]
    risks = result.where(loss="zero_one", quantity="test_risk").summary["mean"]
    assert lines["test risk"] == list(zip([4, 6, 10], np.float32(risks), strict=True))
    assert lines["VC, classic (δ = 0.05), cut off at 1"][0] == (4, 1.0)
    assert sorted(board.colours)[:2] == ["#01 empirical risk", "#02 test risk"]
    board.assert_readable()


def test_each_learner_has_a_card_and_one_card_compares_them(tmp_path):
    learners = {"svm": SoftSVM(), "logistic": Logistic(), "perceptron": Perceptron()}
    board = board_of(learning_curve(TwoGaussians(), learners, [8, 16], 3, losses=["zero_one"]), tmp_path)
    assert {f"2. 0-1 loss, {name} (step = log₂ m)" for name in learners} < set(board.charts)
    assert list(named(board.charts["1. 0-1 loss, test risk (step = log₂ m)"])) == list(learners)
    board.assert_readable()


def test_no_learner_is_left_out_where_seven_colours_are_too_few(tmp_path):
    learners = {f"rule {number}": LeastSquares() for number in range(9)}
    result = learning_curve(TwoGaussians(), learners, [8, 16], 2, bounds=[], losses=["zero_one"])
    board = board_of(result, tmp_path)
    shown = [name for tag, lines in board.charts.items() if "test" in tag for name in named(lines)]
    assert shown == list(learners)
    board.assert_readable()


def test_colours_stay_apart_with_no_other_sub_runs_to_space_them():
    charts = {(run, f"card {card}"): [] for card in range(3) for run in [*"abcdef", f"own {card}"]}
    order = writing_order(charts, [])
    for card in range(3):
        assert len({order.index(run) % 7 for run, tag in charts if tag == f"card {card}"}) == 7


def test_events_fill_in_as_sizes_finish_and_a_second_attempt_repeats_no_step(result, tmp_path):
    writer, planned = EventWriter(tmp_path, tmp_path), {"": {"m": [16, 64, 1024]}}
    writer.write_curves(replace(result.where(m=[16]), finished=False), planned)
    writer.write_curves(replace(result.where(m=[16, 64]), finished=False), planned)
    partial = Board(tmp_path)
    assert steps(partial.cards["values/zero_one/test_risk (step = m)"]["summary"]) == [16, 64]
    assert steps(partial.charts["2. 0-1 loss (step = log₂ m)"]["#02 test risk"]) == [4, 6]
    before = {path: path.read_bytes() for path in tmp_path.rglob("events.*")}
    resumed = board_of(result, tmp_path)
    resumed.assert_readable()
    assert all(path.read_bytes() == content for path, content in before.items())
    shutil.rmtree(tmp_path)
    assert resumed.cards == board_of(result, tmp_path).cards


@pytest.mark.parametrize(
    ("sweep", "in_values", "in_chart"),
    [
        (
            {"lam": [1.0, 0.01, 0.1]},
            ("100 × log₁₀ lam", [-200, -100, 0]),
            ("100 × log₁₀ lam", [-200, -100, 0]),
        ),
        ({"dim": [2, 3, 5]}, ("dim", [2, 3, 5]), ("dim", [2, 3, 5])),
        ({"dim": [2, 8, 32]}, ("dim", [2, 8, 32]), ("log₂ dim", [1, 3, 5])),
        ({"lam": [0.1, 0.2, 0.3]}, ("100 × log₁₀ lam", [-100, -70, -52]), ("100 × lam", [10, 20, 30])),
    ],
)
def test_the_step_follows_the_setting_with_the_most_values(sweep, in_values, in_chart, tmp_path):
    board = board_of(learning_curve(TwoGaussians(), SoftSVM(), [8, 16], 3, bounds=[], sweep=sweep), tmp_path)
    values = board.cards[f"values/m = 16/zero_one/test_risk (step = {in_values[0]})"]
    assert steps(values["summary"]) == in_values[1]
    lines = named(board.charts[f"2. 0-1 loss, m = 16 (step = {in_chart[0]})"])
    assert steps(lines["test risk"]) == in_chart[1]


def test_training_is_charted_from_step_0_with_its_objective(tmp_path):
    result = training_curve(TwoGaussians(), SoftSVM(lam=0.1), m=16, trials=2, bounds=[])
    charts = board_of(result, tmp_path).charts
    assert list(charts) == ["2. 0-1 loss", "2. hinge loss", "5. duality gap", "5. objective"]
    gaps = result.where(quantity="objective_gap").summary
    (points,) = charts["5. duality gap"].values()
    assert steps(points) == gaps["step"].tolist()
    assert [value for _, value in points] == np.float32(gaps["mean"]).tolist()


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Eight settings under two seeds, as Hydra leaves them but for the figures."""
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "multirun.yaml").touch()
    for job, (lam, dim, seed) in enumerate(itertools.product([0.01, 0.1], [2, 3, 4, 5], [0, 1])):
        options = {"seed": seed, "losses": ["zero_one"], "bounds": ["vc_classic"]}
        run = learning_curve(TwoGaussians(dim=dim), SoftSVM(lam=lam), [4, 8, 16, 32], 2, **options)
        write_tables(run, folder / str(job))
        write_record(run, folder / str(job))
        writer = EventWriter(folder / str(job), folder / str(job) / "tensorboard")
        writer.write_curves(run)
        writer.write_hparams(run)
    (folder / "tensorboard").mkdir()
    (folder / "tensorboard/mine.txt").touch()
    joined = load(folder)
    write_sweep_events(replace(joined, tables={"runs": joined.tables["runs"][:3]}), {}, folder)
    write_sweep_events(joined, {}, folder)
    return folder, joined, Board(folder)


def test_a_sweeps_first_cards_compare_its_settings_with_the_seeds_pooled(sweep):
    folder, joined, board = sweep
    first = min(board.charts)
    assert first == "1. 0-1 loss, test risk, d = 2 (step = log₂ m)"
    lines = named(board.charts[first])
    assert list(lines) == ["d = 2, λ = 0.01", "d = 2, λ = 0.1"]
    risks = joined.where(dim=2, lam=0.1, m=4).trials["zero_one/test_risk"]
    assert len(risks) == 4
    assert lines["d = 2, λ = 0.1"][0] == (2, pytest.approx(risks.mean()))
    board.assert_readable()
    assert sorted(path.name for path in (folder / "tensorboard").iterdir()) == ["16 jobs", "mine.txt"]


def test_settings_that_only_go_with_a_learner_stay_out_of_its_name(tmp_path):
    runs = [learning_curve(TwoGaussians(), each, [8, 16], 2, bounds=[]) for each in (SoftSVM(), Logistic())]
    write_sweep_events(load(runs), {}, tmp_path)
    charts = Board(tmp_path).charts
    assert list(named(charts[min(charts)])) == ["Soft-SVM", "Logistic regression"]


def test_seven_jobs_share_a_card_and_fifty_stay_within_the_500_runs_that_tensorboard_ticks(sweep):
    board = sweep[2]
    cards = board.group(".*, each job")
    assert [len(lines) for title, lines in cards.items() if "test risk" in title] == [7, 2, 7]
    of_jobs = [run for run in board.colours if not run.startswith("tensorboard")]
    assert len(of_jobs) == 2 * 16
    assert len(board.colours) / 16 * 50 < 500


def sessions_in(board):
    for run, tags in board.reader.PluginRunToTagToContent(metadata.PLUGIN_NAME).items():
        info = metadata.parse_session_start_info_plugin_data(tags[metadata.SESSION_START_INFO_TAG])
        settings = {name: value.string_value or value.number_value for name, value in info.hparams.items()}
        yield info.group_name, settings, [lines[run][0][1] for lines in board.group("~hparams").values()]


def test_hparams_lists_each_point_of_a_run_with_its_final_risks_and_bounds(tmp_path):
    options = {
        "sweep": {"lam": [0.1, 0.10001], "dim": [2, 3]},
        "losses": ["zero_one"],
        "bounds": ["vc_classic"],
    }
    result = learning_curve(TwoGaussians(), SoftSVM(), [4, 32], 2, **options)
    EventWriter(tmp_path, tmp_path).write_hparams(result)
    sessions = list(sessions_in(Board(tmp_path)))
    assert len({name for name, _, _ in sessions}) == 4
    for _, settings, shown in sessions:
        assert (settings["Distribution"], settings["Learner"], settings["m"]) == (
            "TwoGaussians",
            "SoftSVM",
            32,
        )
        means = result.where(m=32, lam=settings["lam"], dim=settings["dim"]).summary.set_index("quantity")[
            "mean"
        ]
        assert shown == np.float32(means[["test_risk", "empirical_risk", "bound/vc_classic"]]).tolist()
