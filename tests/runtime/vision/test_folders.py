import os
from pathlib import Path

import pytest

from regard.errors import InputError
from regard.evaluation.datasets import labelled_pictures
from regard.runtime.vision.folders import find_pictures


@pytest.fixture
def root(tmp_path):
    for name in ("photos/cat/a.jpg", "elsewhere/b.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    return tmp_path / "photos"


def names(root):
    return [path.relative_to(root).as_posix() for path in find_pictures(root)]


def test_a_linked_folder_is_followed_and_a_loop_is_not(root):
    (root / "dog").symlink_to(root.parent / "elsewhere")
    (root / "cat/again").symlink_to(root)
    assert names(root) == ["cat/a.jpg", "dog/b.jpg"]
    assert [label for _, label in labelled_pictures([root], ["cat", "dog"])] == [0, 1]


def close(folder, monkeypatch):
    """Permissions would not stop root, who runs many test suites."""
    folder.mkdir()
    iterdir = Path.iterdir

    def refusing(path):
        if path == folder:
            raise PermissionError(13, "Permission denied")
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", refusing)


@pytest.mark.parametrize("spoil", [close, lambda folder, _: folder.symlink_to("unmounted")])
def test_a_folder_that_cannot_be_read_is_named(root, classifier, monkeypatch, spoil):
    spoil(root / "dog", monkeypatch)
    *_, (path, error) = classifier.classify_files(find_pictures(root))
    assert (path.name, "cannot be read" in str(error)) == ("dog", True)
    with pytest.raises(InputError, match="dog cannot be read"):
        labelled_pictures([root], ["cat", "dog"])


def test_a_picture_is_found_by_its_contents_and_the_rest_is_counted(root, photo, caplog):
    (root / "IMG_1").write_bytes(photo())
    (root / "notes.txt").write_text("BMW and other cars")
    (root / ".hidden.jpg").touch()
    os.mkfifo(root / "pipe.jpg")
    assert names(root) == ["IMG_1", "cat/a.jpg"]
    assert ".hidden.jpg' and 2 more" in caplog.text
