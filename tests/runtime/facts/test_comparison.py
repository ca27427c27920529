import pytest
from hypothesis import given
from hypothesis import strategies as st

from regard.runtime.facts.comparison import compare
from regard.runtime.facts.conventions import conventions_of
from regard.runtime.facts.figures import find_figures
from regard.runtime.facts.writing import write_figure
from regard.runtime.text.protection import GAP
from regard.runtime.text.traced import Traced


def judged(source, translation, pair, protected=()):
    """Return the mended translation, the figures that it lacks, and whether it adds one."""
    found = compare(source, translation, *map(conventions_of, pair.split()), protected)
    missing = [source[slice(*figure.span)] for figure in found.missing]
    return Traced.of(translation).edit(found.edits).text, missing, found.adds


@pytest.mark.parametrize(
    ("source", "translation", "pair"),
    [
        ("It costs $1,200.50.", "Es kostet 1.200,50 Dollar.", "en de"),
        ("From $10 to $25.", "De 10 à 25 $.", "en fr"),
        ("They raised £2.5bn.", "Ils ont levé 2,5 milliards de livres.", "en fr"),
        ("They raised 3 million euros.", "Sie sammelten 3 Mio. Euro.", "en de"),
        ("It is 300 metres off.", "In 300 Metern Entfernung.", "en de"),
        ("Up 8 per cent.", "En hausse de 8 p. 100.", "en fr"),
        ("I have 3 books.", "J'ai 3 livres.", "en fr"),
        ("Take 2 with water.", "Nehmen Sie zwei mit Wasser.", "en de"),
        ("Two hundred came in March.", "200 kamen im März.", "en de"),
        ("Seventy-four came.", "Soixante-quatorze sont venus.", "en fr"),
        ("In the 1990s, on the 21st.", "In den 90er Jahren, am 21.", "en de"),
        ("In the 20th century.", "Au XXe siècle.", "en fr"),
        ("Open 9am to 5:30 p.m.", "Ouvert de 9 h à 17 h 30.", "en fr"),
        ("Its 1.7m people.", "Seine 1,7 Millionen Menschen.", "en de"),
        ("46 square metres", "46 m2", "en de"),
        ("Es kostet 1.200,50 €.", "It costs €1,200.50.", "de en"),
        ("Il y a 12 500 habitants.", "It has 12,500 people.", "fr en"),
        ("It has 2 million people.", "它有200万人。", "en zh"),
        ("It weighs 5 kg.", "Он весит 5 килограммов.", "en ru"),
        ("In two or three days.", "In zwei bis 3 Tagen.", "en de"),
        ("Room 12", "Rum 12", "qaa qab"),
    ],
)
def test_a_faithful_translation_is_left_alone(source, translation, pair):
    assert judged(source, translation, pair) == (translation, [], False)


@pytest.mark.parametrize(
    ("source", "translation", "pair", "mended"),
    [
        ("It is 33 feet.", "Es sind 33 Meter.", "en de", "Es sind 33 Fuß."),
        ("It is ten yards.", "C'est dix mètres.", "en fr", "C'est 10 yards."),
        ("Pay £3,680 now.", "Payez 3 680 $ ici.", "en fr", "Payez 3 680 £ ici."),
        ("It is $1,500.", "Es sind $1,500.", "en de", "Es sind 1.500 $."),
        ("12,500 came", "12 500 kamen", "en de", "12.500 kamen"),
        ("1,000,000 came", "1,000,000 kamen", "en de", "1.000.000 kamen"),
        ("It weighs 1.500 kg.", "Es wiegt 1.500 kg.", "en de", "Es wiegt 1,500 kg."),
        ("$2 billion", "2 Billionen Dollar", "en de", "2 Milliarden $"),
        ("For 6 months", "Für 6 Jahre", "en de", "Für 6 Monate"),
        ("Get version 2.10", "Holen Sie Version 2,10", "en de", "Holen Sie Version 2.10"),
        ("We use Python 3.11.", "Wir nutzen Python 3,11.", "en de", "Wir nutzen Python 3.11."),
        ("Ends 12/31/2025.", "Endet 12./31/2025.", "en de", "Endet 12/31/2025."),
        ("Weak signal", "5.2.2 Signal faible", "en fr", "Signal faible"),
    ],
)
def test_a_unit_or_a_separator_is_mended_in_place(source, translation, pair, mended):
    assert judged(source, translation, pair) == (mended, [], False)


@pytest.mark.parametrize(
    ("source", "translation", "missing", "adds"),
    [
        ("It is $1,249.", "Es sind 1.229 $.", ["$1,249"], True),
        ("It is $50.", "Es sind 50.", ["$50"], False),
        ("Save 15 today.", "Sparen Sie 15 € heute.", ["15"], False),
        ("It was 5 million.", "Es waren 5.", ["5 million"], False),
        ("Seventy-four came.", "Siebzig kamen.", ["Seventy-four"], False),
        ("In one or two years.", "Ein Plan nur für zwei Jahre.", ["one", "two years"], False),
        ("At 7 p.m. sharp", "Um 7 Uhr", ["7 p.m."], True),
        ("At 12:00 AM", "Um 12:00 Uhr", ["12:00 AM"], True),
        ("Your PIN is 0071.", "Ihre PIN ist 71.", ["0071"], True),
        ("Call +1 415 555 0132, ext. 204.", "Unter +1 415 555 0132.", ["204"], False),
        ("Down to 26, from 83.", "Auf 26, von 83 auf 83.", [], True),
    ],
)
def test_a_lost_changed_or_added_figure_is_found(source, translation, missing, adds):
    assert judged(source, translation, "en de")[1:] == (missing, adds)


def test_a_unit_that_the_model_gave_a_protected_amount_goes():
    assert judged(f"It is {GAP}.", f"Es sind {GAP} Meter.", "en de", [8])[0] == f"Es sind {GAP}."


PIECES = [*"0179.,:-/'$€% m", "12", "000", " km", " million", " feet", "pm", "th", "A", "ten ", "٣"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
LANGUAGES = st.sampled_from(["en", "de", "fr", "ro", "zh", "ja", "ar", "hi", "zh-Hant", "qaa"])


@given(TEXTS, TEXTS, LANGUAGES, LANGUAGES)
def test_any_text_gives_edits_that_are_in_order_and_apart(source, translation, from_, to):
    conventions = conventions_of(from_), conventions_of(to)
    ends = [x for edit in compare(source, translation, *conventions).edits for x in edit[:2]]
    assert ends == sorted(ends)
    for figure in find_figures(source, conventions[0]):
        assert write_figure(figure, source, conventions[1])
