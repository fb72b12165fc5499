import itertools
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
        return {tag: lines for tag, lines in sorted(self.cards.items()) if tag.startswith(name)}

    def assert_readable(self):
        for tag, lines in self.cards.items():
            if not tag.startswith(("values", "hparams")):
                assert len({self.colours[run] for run in lines}) == len(lines), tag


def number(tensor):
    return tensor.float_val[0] if tensor.float_val else float(np.frombuffer(tensor.tensor_content, "f4")[0])


def board_of(result, folder):
    EventWriter(folder).write_curves(result)
    return Board(folder)


def named(lines):
    """Without the number that orders them."""
    return {run.partition(" ")[2]: points for run, points in sorted(lines.items())}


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
        risks = board.cards[f"values/{loss} risk (step = m)"]
        points = risks.get(quantity) or board.cards[f"values/{loss} {quantity} (step = m)"]["measured"]
        assert points == [(m, np.float32(mean)) for m, mean in zip(rows["m"], rows["mean"], strict=True)]


def test_the_first_card_has_the_0_1_risks_and_then_clipped_bounds_on_a_logarithmic_step(result, board):
    charts = board.group("chart")
    assert list(charts) == ["chart/1. 0-1 loss (step = log₂ m)", "chart/2. hinge loss (step = log₂ m)"]
    lines = named(next(iter(charts.values())))
    assert list(lines)[:3] == ["empirical risk", "test risk", "Bayes risk"]
    risks = result.where(loss="zero_one", quantity="test_risk").summary["mean"]
    assert lines["test risk"] == list(zip([4, 6, 10], np.float32(risks), strict=True))
    (textbook,) = (points for name, points in lines.items() if name.startswith("VC, classic"))
    assert textbook[0] == (4, 1.0)
    assert sorted(board.colours)[:2] == ["#01 empirical risk", "#02 test risk"]
    board.assert_readable()


def test_each_learner_has_a_card_and_one_card_compares_them(tmp_path):
    learners = {"svm": SoftSVM(), "logistic": Logistic(), "perceptron": Perceptron()}
    board = board_of(learning_curve(TwoGaussians(), learners, [8, 16], 3, losses=["zero_one"]), tmp_path)
    titles = [f"chart/{n}. 0-1 loss, {name} (step = log₂ m)" for n, name in enumerate(learners, 1)]
    assert list(board.group("chart"))[:3] == titles
    assert list(named(board.cards["compare/1. test risk, 0-1 loss (step = log₂ m)"])) == list(learners)
    board.assert_readable()


def test_no_learner_is_left_out_where_seven_colours_are_too_few(tmp_path):
    learners = {f"rule {number}": LeastSquares() for number in range(9)}
    result = learning_curve(TwoGaussians(), learners, [8, 16], 2, bounds=[], losses=["zero_one"])
    board = board_of(result, tmp_path)
    shown = [name for tag, lines in board.group("compare").items() if "test" in tag for name in named(lines)]
    assert shown == list(learners)
    board.assert_readable()


def test_colours_stay_apart_with_no_other_sub_runs_to_space_them():
    charts = {(run, f"card {card}"): [] for card in range(3) for run in [*"abcdef", f"own {card}"]}
    order = writing_order(charts, [])
    for card in range(3):
        assert len({order.index(run) % 7 for run, tag in charts if tag == f"card {card}"}) == 7


def test_events_fill_in_as_sizes_finish_and_no_step_repeats(result, board, tmp_path):
    writer = EventWriter(tmp_path)
    writer.write_curves(replace(result.where(m=[16, 64]), finished=False))
    partial = Board(tmp_path)
    assert steps(partial.cards["values/zero_one risk (step = m)"]["test_risk"]) == [16, 64]
    assert steps(partial.cards["chart/1. 0-1 loss (step = log₂ m)"]["#02 test risk"]) == [4, 6]
    writer.write_curves(result)
    assert Board(tmp_path).cards == board.cards
    Board(tmp_path).assert_readable()
    assert board_of(result, tmp_path).cards == board.cards


def test_a_rewritten_folder_begins_earlier_so_that_a_running_tensorboard_takes_its_order(result, tmp_path):
    def beginnings():
        reader = Board(tmp_path).reader
        return [reader.FirstEventTimestamp(run) for run in reader.Runs()]

    writer = EventWriter(tmp_path)
    writer.write_curves(result.where(loss="hinge"))
    before = beginnings()
    writer.write_curves(result)
    assert max(beginnings()) < min(before)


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
    assert (
        steps(board.cards[f"values/zero_one risk (step = {in_values[0]})"]["m = 16/test_risk"])
        == in_values[1]
    )
    lines = named(board.cards[f"chart/2. 0-1 loss, m = 16 (step = {in_chart[0]})"])
    assert steps(lines["test risk"]) == in_chart[1]


def test_training_is_charted_from_step_0_with_its_objective(tmp_path):
    result = training_curve(TwoGaussians(), SoftSVM(lam=0.1), m=16, trials=2, bounds=[])
    charts = board_of(result, tmp_path).group("chart")
    assert [tag.split()[1] for tag in charts] == ["0-1", "hinge", "objective", "duality"]
    gaps = result.where(quantity="objective_gap").summary
    (points,) = list(charts.values())[-1].values()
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
        if job < 2:
            EventWriter(folder / str(job) / "tensorboard").write_curves(run)
    (folder / "tensorboard").mkdir()
    (folder / "tensorboard/mine.txt").touch()
    joined = load(folder)
    write_sweep_events(joined, {}, folder / "tensorboard")
    return folder, joined


def test_a_sweeps_first_cards_compare_its_settings_with_the_seeds_pooled(sweep):
    folder, joined = sweep
    board = Board(folder / "tensorboard")
    first = min(board.cards)
    assert first == "across/1. test risk, 0-1 loss, d = 2 (step = log₂ m)"
    lines = named(board.cards[first])
    assert list(lines) == ["d = 2, λ = 0.01", "d = 2, λ = 0.1"]
    risks = joined.where(dim=2, lam=0.1, m=4).trials["zero_one/test_risk"]
    assert len(risks) == 4
    assert lines["d = 2, λ = 0.1"][0] == (2, pytest.approx(risks.mean()))
    board.assert_readable()
    assert (folder / "tensorboard/mine.txt").exists()


def test_settings_that_only_go_with_a_learner_stay_out_of_its_name(tmp_path):
    runs = [learning_curve(TwoGaussians(), each, [8, 16], 2, bounds=[]) for each in (SoftSVM(), Logistic())]
    write_sweep_events(load(runs), {}, tmp_path)
    board = Board(tmp_path)
    assert list(named(board.cards[min(board.cards)])) == ["Soft-SVM", "Logistic regression"]


def test_the_jobs_cards_do_not_merge_under_the_sweeps_folder(sweep):
    board = Board(sweep[0])
    assert min(board.cards).startswith("across/1. ")
    assert len(board.cards["job 1 chart/1. 0-1 loss (step = log₂ m)"]) == 4
    board.assert_readable()


def test_hparams_lists_each_run_with_its_final_risks_and_bounds(sweep):
    folder, joined = sweep
    board = Board(folder / "tensorboard")
    sessions = board.reader.PluginRunToTagToContent(metadata.PLUGIN_NAME)
    assert len(sessions) == 16
    for run, tags in sessions.items():
        info = metadata.parse_session_start_info_plugin_data(tags[metadata.SESSION_START_INFO_TAG])
        setting = {name: value.number_value for name, value in info.hparams.items()}
        assert (setting.keys(), setting["m"]) == ({"lam", "dim", "seed", "m"}, 32)
        means = joined.where(**setting).summary.set_index("quantity")["mean"]
        shown = [lines[run][0][1] for lines in board.group("hparams").values()]
        assert shown == np.float32(means[["empirical_risk", "test_risk", "bound/vc_classic"]]).tolist()
