from hypothesis import example, given
from hypothesis import strategies as st

from regard.runtime.text.glossary import Glossary

LETTERS = "abAß東s+ "


def by_trying_all(terms, text):
    def is_edge(place):
        return not (0 < place < len(text) and {text[place - 1], text[place]} <= set("abAßs"))

    folded, spans, start = {term.casefold() for term in terms}, [], 0
    while start < len(text):
        ends = range(len(text), start, -1) if is_edge(start) else ()
        end = next((n for n in ends if is_edge(n) and text[start:n].casefold() in folded), None)
        if end:
            spans.append((start, end))
        start = end or start + 1
    return spans


@given(st.lists(st.text(LETTERS.strip(), min_size=1, max_size=3)), st.text(LETTERS))
@example(["ass", "a", "as"], "Aß as aßa a")
def test_the_longest_term_between_word_edges_is_found(terms, text):
    found = Glossary(dict.fromkeys(terms, "x")).find(text)
    assert [each.span for each in found] == by_trying_all(terms, text)


def test_work_does_not_grow_with_the_terms_that_nearly_match(count_work):
    def work(terms):
        glossary = Glossary({"東" * 50 + f"{n:04}": "x" for n in range(terms)})
        return count_work(lambda: list(glossary.find("東" * 500)))

    assert work(1000) <= 1.1 * work(10)
