"""Each head's figures, on examples small enough to work out on paper."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from regard.evaluation import findings
from regard.evaluation.metrics import average_precision, r_squared, roc_auc

FILES = [Path(name) for name in "abcd"]


def mistakes(found):
    return [(each.file, each.expected, each.predicted) for each in found.wrong]


def test_one_of_many():
    actual, predicted = np.array([0, 0, 0, 1]), np.array([0, 1, 3, 1])
    found = findings.one_of_many(FILES, "wxyz", actual, predicted, np.array([0.9, 0.6, 0.8, 0.7]))
    assert found.metrics == {"accuracy": 50}
    assert {
        x.label: (x.pictures, x.metrics["precision"], x.metrics["recall"]) for x in found.classes
    } == {
        "w": (3, 100, pytest.approx(100 / 3)),
        "x": (1, 50, 100),
        "z": (0, 0, None),
    }
    assert mistakes(found) == [("c", ["w"], ["z"]), ("b", ["w"], ["x"])]


def test_one_logit():
    found = findings.one_logit(FILES, "dog", np.array([0, 0, 1, 1]), np.array([0.1, 0.5, 0.2, 0.9]))
    assert found.metrics == {"accuracy": 50, "AUC": 0.75}
    assert mistakes(found) == [("c", ["dog"], ["not dog"]), ("b", ["not dog"], ["dog"])]


def test_multi_label():
    actual = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 0], [1, 0, 0]], bool)
    scores = np.array([[0.9, 0.3, 0], [0.8, 0.1, 0], [0.75, 0.4, 0], [0.6, 0.2, 0]])
    found = findings.multi_label(FILES, "xyz", actual, scores)
    mean_precision = 100 * ((1 + 1 + 3 / 4) / 3 + 1 / 2) / 2
    expected = {"micro F1": 75, "macro F1": 600 / 7 / 2, "mAP": mean_precision, "exact match": 50}
    assert found.metrics == pytest.approx(expected)
    assert mistakes(found) == [("c", [], ["x"]), ("a", ["x", "y"], ["x"])]


def test_regression():
    actual = np.array([[0.0], [2], [4], [6]])
    found = findings.regression(FILES, ["age"], actual, actual + np.array([[1], [0], [-3], [0]]))
    assert found.metrics == pytest.approx({"MAE": 1, "RMSE": 2.5**0.5, "R2": 0.5})
    assert mistakes(found) == [("c", [4], [1]), ("a", [0], [1])]


def test_ranking_figures_follow_their_definitions_where_scores_tie():
    random = np.random.default_rng(0)
    actual, scores = random.random(60) < 0.4, random.integers(0, 6, 60) / 5
    pairs = itertools.product(scores[actual], scores[~actual])
    assert roc_auc(actual, scores) == pytest.approx(
        np.mean([(np.sign(positive - negative) + 1) / 2 for positive, negative in pairs])
    )
    steps = (
        actual[scores >= level].mean() * actual[scores == level].sum() / actual.sum()
        for level in np.unique(scores)
    )
    assert average_precision(actual, scores) == pytest.approx(100 * sum(steps))


def test_what_the_data_leaves_undefined_is_none():
    nothing, scores = np.zeros(3, bool), np.array([0.1, 0.2, 0.3])
    assert roc_auc(nothing, scores) is roc_auc(~nothing, scores) is None
    assert average_precision(nothing, scores) is r_squared(np.full(3, 0.1), scores) is None
