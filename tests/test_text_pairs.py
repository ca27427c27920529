import pytest

from regard.errors import InputError
from regard.text_pairs import read_glossary

TERMS = {"town": "Stadt", "big, old": 'groß; "alt"'}


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "terms.csv").write_bytes(text.encode())
        return read_glossary(tmp_path / "terms.csv")

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        'town\tStadt\nbig, old\tgroß; "alt"',
        'town\tStadt\t\r\n"big, old"\t"groß; ""alt"""\t\r\n\t\t\r\n',
        '\ufefftown,Stadt\r\n"big, old","groß; ""alt"""\r\n',
        'sep=;\r\ntown;Stadt;\r\nbig, old;"groß; ""alt""";\r\n;;\r\n',
        'English;German\ntown; Stadt\nbig, old;"groß; ""alt"""',
        'My terms\n\nid,translation,term\n1,Stadt,town\n2,"groß; ""alt""","big, old"',
        'Source,Target,Note\ntown,Stadt,"a\nplace"\n"big, old","groß; ""alt""",',
    ],
)
def test_a_glossary_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == TERMS


@pytest.mark.parametrize("pair", [("English", "Englisch"), ("it", "es"), ("source", "Quelle")])
def test_a_term_that_looks_like_a_heading_stays_a_term(read, pair):
    assert read(",".join(pair)) == dict([pair])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nc,d,e", "line 2: a line needs two texts"),
        ("a,b;c", "by its commas and by its semicolons"),
        ("a\tb\na\tc", "line 2: 'a' has another translation"),
    ],
)
def test_what_is_ambiguous_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
