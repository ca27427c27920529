import pytest

from regard.errors import InputError
from regard.evaluation.datasets import labelled_pictures, parallel_text

LABELS = ["tabby, tabby cat", "Golden retriever", "crane", "crane", "1"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pets").mkdir()
    for name in ("a b.jpg", "pets/c.PNG"):
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    "table",
    [
        "a b.jpg\t0\npets/c.PNG\tGolden retriever\n",
        '\ufefffile,label\r\na b.jpg,"tabby, tabby cat"\r\npets\\c.PNG,golden_retriever\r\n,\r\n',
        "My labels;\n\nlabel;file\ntabby cat;a b.jpg\n01;pets/c.PNG",
        "a b.jpg, tabby, tabby cat\rpets/c.PNG, Golden retriever\r",
        "a b.jpg,tabby,train\npets/c.PNG,Golden retriever,test",
        'a b.jpg;train;tabby;"two\nlines"\npets/c.PNG;test;Golden retriever;',
        ",file,fold,label,note\n1,a b.jpg,1,tabby,\n0,pets/c.PNG,0,Golden retriever,blurred",
        "a b.jpg\t0\ttabby\n# skipped.jpg\t1\npets/c.PNG\t01\tGolden retriever",
        "sep=;\na b.jpg;0\npets/c.PNG;Golden retriever",
    ],
)
def test_a_labels_file_reads_the_same_however_it_was_saved(table, folder):
    (folder / "labels.csv").write_bytes(table.encode())
    expected = [(folder / "a b.jpg", 0), (folder / "pets/c.PNG", 1)]
    assert labelled_pictures([folder / "labels.csv"], LABELS) == expected
    assert labelled_pictures([folder], LABELS) == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a b.jpg\tcrane", r"line 1: 'crane' fits classes \[2, 3\]"),
        ("a b.jpg\t0\npets/c.PNG\tdog", "line 2: the model has no class 'dog'"),
        ("a b.jpg\t0\npets/c.PNG", "line 2: a line must hold"),
        ("pets/c.PNG\na b.jpg\t0", "line 1: a line must hold"),
        ("a b.jpg,0,tabby\npets/c.PNG,0,Golden retriever", "columns 2 and 3 could each"),
        ("a b.jpg,tabby,train\npets/c.PNG,dog,test", "line 2: the model has no class 'dog'"),
        ("gone.jpg\t0", "does not exist"),
        ("", "has no line"),
    ],
)
def test_a_doubtful_line_is_named(table, message, folder):
    (folder / "labels.tsv").write_text(table)
    with pytest.raises(InputError, match=message):
        labelled_pictures([folder / "labels.tsv"], LABELS)


def test_a_table_may_name_pictures_in_another_folder_without_their_suffix(tmp_path):
    (images := tmp_path / "images").mkdir()
    for name in ("0.jpg", "1.png", "2.jpg"):
        (images / name).touch()
    (table := tmp_path / "train.csv").write_text("label,id\n0,2\n0,1\n1,0")
    with pytest.raises(InputError, match="--pictures"):
        labelled_pictures([table], ["cat", "dog"])
    found = labelled_pictures([table], ["cat", "dog"], images)
    assert found == [(images / "2.jpg", 0), (images / "1.png", 0), (images / "0.jpg", 1)]
    (images / "2.png").touch()
    for text, message in {
        "7,cat\n1,dog": "line 1: .*7 does not exist",
        "1,0\n0,1": "two columns could name the pictures",
        "2,cat": "2 may be 2.jpg or 2.png",
    }.items():
        table.write_text(text)
        with pytest.raises(InputError, match=message):
            labelled_pictures([table], ["cat", "dog"], images)


def test_folders_name_classes_and_hidden_files_are_left_out(tmp_path):
    for name in ("1/a.jpg", "1/._a.jpg", "1/.cache/b.jpg", "tabby/more/c.heic", "1/Thumbs.db"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [label for _, label in labelled_pictures([tmp_path], LABELS)] == [4, 0]


@pytest.mark.parametrize(
    "names", [("0", "1"), ("No", "yes"), ("cat", "Dog"), ("not dog", "dog"), ("0.0", "dog")]
)
def test_one_logit_has_a_negative_and_a_positive_class(names, folder):
    (folder / "labels.csv").write_text("a b.jpg,{}\npets/c.PNG,{}".format(*names))
    assert [label for _, label in labelled_pictures([folder], ["dog"])] == [0, 1]


@pytest.mark.parametrize("names", [("cat", "bird"), ("dgo", "dgo")])
def test_one_logit_guesses_no_positive_class(names, folder):
    (folder / "labels.csv").write_text("a b.jpg,{}\npets/c.PNG,{}".format(*names))
    with pytest.raises(InputError, match="has one output, 'dog'"):
        labelled_pictures([folder], ["dog"])


def test_parallel_text_must_match_line_by_line(tmp_path):
    files = {
        "a": "One\u2028two\n\nThree\n",
        "b": "Eins\n\nDrei\n\n",
        "c": "Eins",
        "d": "One\tEins\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    a, b, c, d = (tmp_path / name for name in files)
    assert parallel_text([a, b]) == (["One\u2028two", "Three"], ["Eins", "Drei"])
    assert parallel_text([d]) == (["One"], ["Eins"])
    with pytest.raises(InputError, match="has 3 lines"):
        parallel_text([a, c])


@pytest.mark.parametrize(
    "table",
    [
        'Say "hi".\tSag "hi".\nGo\tGeh',
        '"Say ""hi""."\t"Sag ""hi""."\r\nGo\tGeh\r\n\t\r\n',
        '"Say ""hi""."\t"Sag ""hi""."\n"Go"\t"Geh"',
    ],
)
def test_a_spreadsheets_quotes_are_no_part_of_the_text(table, tmp_path):
    (tmp_path / "pairs.tsv").write_bytes(table.encode())
    assert parallel_text([tmp_path / "pairs.tsv"]) == (['Say "hi".', "Go"], ['Sag "hi".', "Geh"])
