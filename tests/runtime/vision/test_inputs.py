"""The forms in which Python code may hand over a picture."""

import io

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from regard import InputError


def test_every_form_gets_the_files_answer(classifier, photo, tmp_path):
    (path := tmp_path / "a.png").write_bytes(data := photo())
    image = Image.open(path)
    pixels = np.array(Image.open(path))
    forms = [str(path), path, io.BytesIO(data), bytearray(data), memoryview(data), image, image]
    forms += [pixels, pixels / 255, pixels.astype(int), pixels.astype(np.uint16) * 257]
    forms += [np.array(image.convert("RGBA")), torch.from_numpy(pixels)]
    assert classifier.classify_batch(forms) == [classifier.classify(data)] * len(forms)


def test_an_image_is_turned_as_its_file_is_and_is_left_unchanged(classifier, photo):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for data in (photo(exif=exif), photo()):
        image = Image.open(io.BytesIO(data))
        found = classifier.attention(image)
        assert found == classifier.attention(data)
        assert classifier.overlay(image, found, 20) == classifier.overlay(data, found, 20)
        assert image.size == (60, 40)


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        ("no/such.jpg", "cannot be read: No such file"),
        (np.zeros((3, 20, 20), np.uint8), r"channels last; this one is uint8 \[3, 20, 20\]"),
        (np.linspace(-2, 2, 48).reshape(4, 4, 3), "before it is normalized"),
        (np.zeros((0, 4, 3), np.uint8), "empty"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_picture_is_told_why(classifier, picture, message):
    with pytest.raises(InputError, match=message):
        classifier.classify(picture)


def test_one_input_is_not_taken_for_a_list_of_its_characters(classifier, translator):
    with pytest.raises(InputError, match="a list of pictures"):
        classifier.classify_batch("cat.jpg")
    with pytest.raises(InputError, match="a list of texts"):
        translator.translate_batch("Good morning.", "de")
