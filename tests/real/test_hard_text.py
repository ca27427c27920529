"""The default translator, with its real weights, on texts as people type them."""

import json
import re
from collections import Counter

import httpx
import pytest

from benchmarks.load import serving
from regard.catalog import DEFAULTS


@pytest.fixture(scope="module")
def post(from_hub, command):
    bundle = from_hub(DEFAULTS["t5"], precisions=["int8"])
    with (
        serving([*command, "serve", bundle.folder, "--fallback", "source"]) as server,
        httpx.Client(base_url=server.url, timeout=120) as client,
    ):
        yield lambda path="/translate", **fields: client.post(
            path, json={"target": "de"} | fields
        ).json()


@pytest.mark.parametrize(
    ("text", "fields", "pattern"),
    [
        ("Doctors in Egypt use oil.", {}, "Ärzte in Ägypten .* Öl"),
        ("At noon he ate an egg.", {"target": "fr"}, "^À midi.*(œ|oe)uf"),
        ("And then he left.", {"target": "ro"}, "^Și "),
        ("Zoë Núñez paid 5 µg ± 2 for 9 m² in Москва.", {}, "Zoë Núñez .*µg ± 2 .*m² .*Москва"),
        ("He likes jalapeño sauce…", {}, "[Jj]alapeño.*…$"),
        ("🎉 We won! Great job👍", {}, r"^🎉 Wir haben gewonnen! \w.*\w👍$"),
        ("%d files were deleted by {user}.", {}, "^%d Dateien wurden von {user} gelöscht.$"),
        ("Delete {{count}} files?", {}, r"\{\{count\}\} Dateien"),
        ("We sent {{ total }} letters.", {}, r"\{\{ total \}\} Briefe"),
        ("PLEASE DON'T OPEN THE DOOR, {name}!", {}, "^BITTE .* TÜR .*{name}!$"),
        ("This is VERY important for NASA.", {}, "ist .*SEHR wichtig"),
        ("The bed was dirty.", {}, "^Das Bett war schmutzig.$"),
        ("There are a lot of patients.", {"target": "fr"}, "(beaucoup de|nombreux) patients"),
        ('She said "It is late. We are tired. Come back tomorrow."', {}, "spät.*müde.*morgen"),
        (
            "The old man opened the heavy door and\nwalked into the garden.",
            {},
            "^Der .*Tür.*\n.*Garten",
        ),
        (
            "A <b>red</b> <i>car</i> is here.",
            {"target": "fr", "format": "html"},
            "<i>voiture</i> <b>rouge</b>",
        ),
        ("Tom &amp; I walked 10&nbsp;km.", {"format": "html"}, "Tom &amp; [Ii]ch .*10&nbsp;km"),
        ("Water is H<sub>2</sub>O.", {"format": "html"}, "^Wasser ist H<sub>2</sub>O.$"),
        ("Delete the Server.", {"glossary": {"server": "Knoten"}}, r"^Löschen Sie d\w+ Knoten\.$"),
    ],
)
def test_nothing_is_dropped_invented_or_mangled(post, text, fields, pattern):
    answer = post(q=text, **fields)
    assert re.search(pattern, answer["translatedText"]), answer
    assert "warnings" not in answer


@pytest.mark.parametrize(
    ("text", "target", "pattern"),
    [
        ("The pillow did not work.", "de", "Kissen"),
        ("Made from recycled wool.", "de", "[Ww]olle"),
        ("Due on May 9, 2031.", "fr", "9 mai 2031"),
        ("Low signal", "fr", r"^\D+$"),
        ("The mast is 33 feet tall.", "de", "33 Fuß"),
        ("The sofa costs £3,680.", "fr", "3 680 (£|livres)"),
        ("The bill came to $1,349.00.", "de", r"1\.349,00 (\$|Dollar)"),
        ("Eighty-seven people left.", "de", "87|[Ss]iebenundachtzig"),
        ("Upgrade from 4.9 to 4.10 today.", "de", r"4\.9 .*4\.10"),
        ("The party starts at 12:00 AM.", "de", r"\b0?0[:.]00|Mitternacht"),
    ],
)
def test_an_unsound_first_draft_is_repaired(post, text, target, pattern):
    answer = post(q=text, target=target, source="en")
    assert re.search(pattern, answer["translatedText"]), answer
    assert "warnings" not in answer
    explained = post("/attention/text", q=text, target=target, source="en")
    assert explained["translatedText"] == answer["translatedText"]


def test_known_wrong_translations_are_gone(shared_data, post):
    lines = (shared_data / "wrong-translations.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [each for each in map(json.loads, lines) if re.search("invented|number", each["kind"])]
    assert len(cases) > 20
    for case in cases:
        source, answer = case["request"]["q"], post(**case["request"])
        if answer.get("warnings"):
            continue
        assert answer["translatedText"] != case["got"]
        typed, written = (re.sub(r"\D", "", x) for x in (source, answer["translatedText"]))
        assert Counter(typed) <= Counter(written), answer


def test_a_sentence_that_the_model_would_break_off_comes_back_to_its_end(post):
    places = ["school", "church", "market", "station", "harbour", "museum", "hospital", "airport"]
    clauses = [
        f"on day {n} the tired children walked slowly to the {x}" for n, x in enumerate(places)
    ]
    found = post(q=", and ".join(clauses) + ".")["translatedText"]
    assert re.search("Schule.*Kirche.*Markt.*Hafen.*Museum.*Krankenhaus.*Flughafen", found)


def test_a_loop_is_stopped_and_reported(post):
    answer = post(q="Fine. " + "ha " * 7 + "ha", source="en")
    assert answer["translatedText"].count("ha") <= 8
    assert re.search("character 6.*loop", answer["warnings"][0])


def test_alternatives_differ_and_keep_protected_spans(post):
    text = "Thank you for your help, {name}. It was very kind."
    answer = post(q=text, alternatives=3)
    assert answer["translatedText"] == post(q=text)["translatedText"]
    versions = {answer["translatedText"], *answer["alternatives"]}
    assert [each.count("{name}") for each in versions] == [1] * 4


def test_sample_texts_behave_as_listed(shared_data, post):
    lines = (shared_data / "hard-text.jsonl").read_text(encoding="utf-8").splitlines()
    assert lines
    for case in map(json.loads, lines):
        found = post(**case["request"])["translatedText"]
        assert found == case.get("equals", found)
        assert re.search(case.get("pattern", ""), found), found
        assert re.search(".*".join(map(re.escape, case.get("keeps", []))), found, re.DOTALL), found
        assert not re.search("<unk>|⁇", found)


def test_words_align_across_reordering_and_protected_spans(post):
    text = "Hi 🎉!\n  The old man has bought a car in Austria for {name}."
    answer = post("/attention/text", q=text)
    sentence, texts = answer["sentences"][1], (text, answer["translatedText"])
    pairs = {
        tuple(
            whole[word["start"] : word["end"]]
            for whole, word in zip(
                texts, (sentence["source"][a], sentence["target"][b]), strict=True
            )
        )
        for a, b in sentence["alignment"]
    }
    sure = {"man": "Mann", "bought": "gekauft", "Austria": "Österreich", "{name}": "{name}"}
    assert pairs >= set(sure.items())
