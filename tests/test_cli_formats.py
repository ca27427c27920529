"""The command line picks a file's format, or refuses the file before it loads a model."""

import json
import subprocess

import pytest

from regard.errors import InputError
from regard.runtime.text.formats.files import format_of


@pytest.fixture
def regard(command):
    return lambda *arguments: subprocess.run(
        [*command, *arguments, "--target", "de"], capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize(
    ("name", "format"),
    [("a.HTM", "html"), ("a.md", "markdown"), ("a.pot", "po"), ("a.en.vtt", "vtt"), ("a", "text")],
)
def test_the_suffix_picks_the_format(name, format):
    assert format_of(name, b"Words") == format


@pytest.mark.parametrize(
    ("name", "data", "kind"),
    [
        ("a.CSV", b"a,b", "CSV"),
        ("a.yml", b"a: b", "YAML"),
        ("a.docx", b"PK\x03\x04", "DOCX"),
        ("<stdin>", b"%PDF-1.7", "PDF"),
        ("a.txt", b"\xef\xbb\xbf<?xml version", "XML"),
    ],
)
def test_a_file_that_cannot_be_kept_is_refused_by_name(name, data, kind):
    with pytest.raises(InputError, match=f"{name} is {kind}, .*--format text"):
        format_of(name, data)


@pytest.mark.parametrize("name", ["translate", "attention"])
@pytest.mark.parametrize(
    ("file", "data", "message"), [("a.pdf", b"\xff", "is PDF"), ("a.json", b"\n{", "at line 2")]
)
def test_a_refusal_comes_before_the_model_is_loaded(regard, tmp_path, name, file, data, message):
    (tmp_path / file).write_bytes(data)
    result = regard(name, tmp_path / file, "--model", tmp_path / "missing")
    assert result.returncode != 0
    assert message in result.stderr
    assert not result.stdout


def test_a_file_is_read_by_its_suffix_unless_the_flag_insists(regard, bundles, tmp_path):
    (tmp_path / "a.json").write_text('{"train": "the train"}')
    result = regard("translate", tmp_path / "a.json", "--model", bundles)
    assert list(json.loads(result.stdout)) == ["train"]
    (tmp_path / "a.csv").write_text("1,2\n")
    result = regard("translate", tmp_path / "a.csv", "--model", bundles, "--format", "text")
    assert result.stdout == "1,2\n"
