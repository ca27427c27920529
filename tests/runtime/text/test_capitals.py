import pytest

from regard.runtime.text.capitals import truecase
from regard.runtime.text.traced import Traced

VOCABULARY = {"the", "door", "is", "open", "very", "who", "WHO", "NASA", "Paris", "in"}


def count_tokens(word):
    return 1 if word in VOCABULARY else len(word)


@pytest.mark.parametrize(
    ("sentence", "reads", "emphasized", "all_caps"),
    [
        ("THE NASA DOOR IN PARIS", "The NASA door in Paris", [], True),
        ("It is VERY open", "It is very open", [(6, 10)], False),
        ("Ask NASA or the WHO", "Ask NASA or the WHO", [(16, 19)], False),
        ("NASAは便利です", "NASAは便利です", [], False),
    ],
)
def test_the_model_reads_ordinary_case(sentence, reads, emphasized, all_caps):
    found = truecase(sentence, count_tokens)
    assert Traced.of(sentence).edit(found.edits).text == reads
    assert (found.emphasized, found.all_caps) == (emphasized, all_caps)
