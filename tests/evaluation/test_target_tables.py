"""The label files of multi-label heads and regressions, as people keep them."""

import pytest

from regard.errors import InputError
from regard.evaluation.datasets import multi_label_pictures, valued_pictures

LABELS = ["cat", "Sea lion", "tabby, tabby cat"]


@pytest.fixture
def table(tmp_path):
    """Writes a labels file whose A, B and C stand for three pictures."""

    def write(text):
        for letter in "ABC":
            (tmp_path / f"{letter.lower()}.jpg").touch()
            text = text.replace(f"<{letter}>", f"{letter.lower()}.jpg")
        (tmp_path / "labels.csv").write_bytes(text.encode())
        return [tmp_path]

    return write


def by_name(entries):
    return {file.stem: truth for file, truth in entries}


@pytest.mark.parametrize(
    "text",
    [
        "<A>,\n<B>,cat,Sea lion\n<C>,tabby, tabby cat",
        "image_name,tags\r\n<A>,\r\n<B>,cat sea_lion\r\n<C>,tabby\r\n",
        "file,age,Finding Labels\n<A>,58,\n<B>,3,Sea lion|cat\n<C>,40,tabby",
        'file;labels;split\n<A>;none;test\n<B>;"cat; Sea lion";test\n<C>;2;val',
        ",file,labels\n0,<A>,[]\n1,<B>,\"['cat', 'Sea lion']\"\n2,<C>,\"['tabby, tabby cat']\"",
        'file,labels\n<A>,[]\n<B>,"[0, 1]"\n<C>,[2]',
        "<A>\n<B> 0 1\n<C> 2",
        "<A>\t\n<B>\tcat\n<C>\ttabby\n<B>\tSea lion",
        "\ufefffile,fold,tabby,cat,sea_lion\n<A>,1,0,0,0\n<B>,1,0.0,1.0,1.0\n<C>,0,1,,",
        "file;cat;Sea lion;tabby\n<A>;;;\n<B>;x;X;\n<C>;FALSE;no;TRUE",
        "3\ncat Sea_lion tabby\n<A> -1 -1 -1\n<B>  1  1 -1\n<C> -1 -1  1",
        "<A> 0 0 0\n<B> 1 1 0\n<C> 0.0e+00 0 1.0e+00",
        "file,labels\n<A>,[0. 0. 0.]\n<B>,[1. 1. 0.]\n<C>,[0. 0. 1.]",
    ],
)
def test_label_sets_read_the_same_however_they_were_saved(text, table):
    assert by_name(multi_label_pictures(table(text), LABELS)) == {
        "a": [False, False, False],
        "b": [True, True, False],
        "c": [False, False, True],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<A>,cat\n<B>,cat,polar bear", "line 2: the model has no class 'polar bear'"),
        ("file,cat,tabby\n<A>,1,0", "not for 'Sea lion'"),
        ("file,cat,Sea lion,tabby\n<A>,1,0,0\n<B>,-1,0,1", "line 3: '-1' is no yes or no"),
        ("file,cat,Sea lion,tabby\n<A>,1,0,0.5", "line 2: '0.5' is no yes or no"),
        ("file,x,y,z\n<A>,1,0,0\n<B>,0,1,1", "columns 2 and 3 and 4 could each"),
    ],
)
def test_doubtful_label_sets_are_named(text, message, table):
    with pytest.raises(InputError, match=message):
        multi_label_pictures(table(text), LABELS)


def test_copies_in_several_folders_are_one_picture(tmp_path):
    files = {"cat/a.jpg": "1", "tabby/a.jpg": "1", "cat/b.jpg": "2", "sea_lion/b.jpg": "3"}
    for name, contents in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(contents)
    found = [truth for _, truth in multi_label_pictures([tmp_path], LABELS)]
    assert found == [[True, False, True], [True, False, False], [False, True, False]]


@pytest.mark.parametrize(
    "text",
    [
        "<A> 1.234\n<B> -0.5",
        "Datei;Alter\r\n<A>;1,234\r\n<B>;\N{MINUS SIGN}0,5\r\n",
        "file,id,AGE,height\n<A>,1,1.234,7\n<B>,2,-5e-1,8",
        "target,file,fold\n1.234,<A>,1\n-.5,<B>,2",
        ",file,years,split\n0,<A>,1.234,test\n1,<B>,-0.50,val",
    ],
)
def test_values_read_the_same_however_they_were_saved(text, table):
    assert by_name(valued_pictures(table(text), ["age"])) == {"a": [1.234], "b": [-0.5]}


@pytest.mark.parametrize("text", ["<A>,3,4", "file,height,id,width\n<A>,4,9,3"])
def test_several_outputs_go_by_heading_or_else_in_order(text, table):
    assert by_name(valued_pictures(table(text), ["width", "height"])) == {"a": [3, 4]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<A>;1,234\n<B>;980", "line 1: the comma in 1,234 may mark"),
        ("file,age\n<A>,3\n<B>,3,5", "line 3 has more cells than the header"),
        ("<A>,3,5\n<B>,4", "2 columns of values.*outputs: age"),
        ("<A>,3\n<B>,NaN", "line 2: .* 'NaN' is no plain number"),
        ("<A>,3\n<B>,", "line 2: .* '' is no plain number"),
    ],
)
def test_doubtful_values_are_named(text, message, table):
    with pytest.raises(InputError, match=message):
        valued_pictures(table(text), ["age"])


def test_folders_may_be_named_by_their_value(tmp_path):
    (tmp_path / "042").mkdir()
    (tmp_path / "042/a.jpg").touch()
    assert by_name(valued_pictures([tmp_path], ["age"])) == {"a": [42]}
