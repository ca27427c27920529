"""A random model's drafts are all unsound, which shows what happens when no remedy helps."""

from dataclasses import replace

import pytest

from regard import InputError, Options, load_translator
from regard.runtime.text.protection import GAP
from regard.runtime.text.spelling import Speller
from regard.runtime.text.traced import Traced
from regard.runtime.translation.checks import faults_after_scoring, find_faults
from regard.runtime.translation.draft import Draft, read_back

GERMAN = "Das ist ein sehr kleines Haus, und wir wohnen gern darin."
SPANISH = "La casa es muy pequeña y vivimos en ella desde hace años."


def test_by_default_an_unsound_sentence_comes_back_as_it_was(bundles, monkeypatch):
    monkeypatch.delenv("REGARD_FALLBACK")
    text = "Good morning. The train costs $5."
    with load_translator(bundles / "t5") as translator:
        [found] = translator.translate_in_detail([text], "de", alternatives=2)
        [bare] = translator.translate_in_detail([text], "de", format="raw")
    assert (found.text, found.alternatives) == (text, [])
    assert ["comes back as it was" in each for each in found.warnings] == [True, True]
    assert bare.text != text


def test_a_text_in_the_target_language_comes_back_unchanged(translator):
    [found] = translator.translate_in_detail([GERMAN], "de", glossary={"Haus": "x"})
    assert (found.text, found.warnings, found.detected.language) == (GERMAN, [], "de")


def test_a_foreign_item_gets_a_warning_and_a_lone_one_is_refused(translator):
    foreign, english = translator.translate_in_detail([SPANISH, "Good morning."], "de")
    assert (foreign.text, "not served" in foreign.warnings[0]) == (SPANISH, True)
    assert english.text == translator.translate("Good morning.", "de")
    with pytest.raises(InputError, match="Spanish"):
        translator.translate(SPANISH, "de")


@pytest.mark.parametrize(
    ("text", "written"),
    [("Delete %d files.", "احذف \u0667\u0661 ملفا"), ("Ask {name}.", "\uff30\uff11に聞く")],
)
def test_a_placeholder_is_found_in_another_scripts_digits(translator, text, written):
    [prompt] = translator._job([text], Options("de", "en"), None).take(1)
    draft = read_back(Draft(prompt, [], 0, Traced.of(written), looped=False), Speller([]))
    assert (draft.view.text.count(GAP), draft.lost) == (1, [])


@pytest.mark.parametrize(
    ("text", "written", "measures", "faults"),
    [
        ("We live in a small house.", "Wir wohnen in einem kleinen Haus.", {}, []),
        ("We live in a small house.", "Das Essen war gut.", {"gain": 0.5}, ["HALLUCINATED"]),
        ("We live in a small house.", "Wir wohnen klein.", {"confidence": -1}, ["UNSURE"]),
        ("We live in a small house.", "We live in a small house.", {}, ["UNCHANGED"]),
        ("Anna Smith", "Anna Smith", {}, []),
        (
            "We live here.",
            "The room was very clean and the staff were helpful.",
            {},
            ["HALLUCINATED"],
        ),
        ("We live here.", "Nous habitons dans une très petite maison avec eux.", {}, ["FOREIGN"]),
        ("We live here.", "…", {}, ["EMPTY"]),
    ],
)
def test_each_fault_is_told_apart(translator, text, written, measures, faults):
    [prompt] = translator._job([text], Options("de", "en"), None).take(1)
    draft = Draft(prompt, prompt.tokens, -0.1, Traced.of(written), looped=False)
    assert [fault.name for fault in find_faults(replace(draft, **measures))] == faults


@pytest.mark.parametrize("gain", [0.5, 2.0])
@pytest.mark.parametrize("written", ["Wir wohnen hier.", "…", "The room was clean and very quiet."])
def test_faults_updated_after_scoring_equal_those_found_anew(translator, written, gain):
    [prompt] = translator._job(["We live here."], Options("de", "en"), None).take(1)
    draft = Draft(prompt, prompt.tokens, -1, Traced.of(written), looped=False)
    scored = replace(draft, gain=gain)
    assert faults_after_scoring(scored, find_faults(draft)) == find_faults(scored)


def test_a_sentence_waits_for_its_turn_only_once(translator, monkeypatch):
    requests, run = [], translator.backend.run
    monkeypatch.setattr(translator.backend, "run", lambda x: requests.append(x) or run(x))
    translator.translate_in_detail(["You <b>read</b> it."], "de", format="html", alternatives=2)
    first, *later = requests
    assert (first.follows_up, len(later) > 3) == (False, True)
    assert all(each.follows_up for each in later)
