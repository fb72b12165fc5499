import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pacexp.data import read_table
from pacexp.data.preprocessing import MOST_LEVELS, Preprocessing


def test_numbers_match_scikit_learn_on_new_rows():
    random = np.random.default_rng(0)
    x = random.normal([0, 1000, -5], [1, 0.01, 30], (60, 3))
    x[random.random(x.shape) < 0.2] = np.nan
    x[:40, 0] = 3.0
    frame = read_table(x).frame
    peer = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit(x[:40])
    np.testing.assert_allclose(Preprocessing.learn(frame[:40])(frame[40:]), peer.transform(x[40:]), atol=1e-8)


def test_text_matches_scikit_learn_on_new_rows():
    words = pd.DataFrame({"kind": list("aaabbc" + "bcda")})
    frame = read_table(words).frame
    peer = OneHotEncoder(categories=[["a", "b"]], handle_unknown="ignore", sparse_output=False).fit(words[:6])
    np.testing.assert_array_equal(Preprocessing.learn(frame[:6])(frame[6:]), peer.transform(words[6:]))


def test_text_of_many_values_has_a_bounded_width():
    frame = read_table({"town": [f"town {i}" for i in range(200)] * 2}).frame
    assert Preprocessing.learn(frame).dim == MOST_LEVELS


def test_huge_values_do_not_overflow():
    frame = read_table({"x": [-1.5e308, 1.5e308]}).frame
    np.testing.assert_allclose(Preprocessing.learn(frame)(frame), [[-1], [1]])
