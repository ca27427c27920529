import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from regard.errors import InputError, LimitError
from regard.manifest import Preprocessing
from regard.runtime.vision.pictures import prepare
from regard.settings import ModelSettings

SMALL = Preprocessing(
    width=16, height=16, resample="bilinear", rescale=1, mean=(0, 0, 0), std=(1, 1, 1)
)


def prepared(data, **limits):
    return prepare(data, SMALL, ModelSettings(**limits))


def saved(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_a_sideways_photo_is_turned_upright(format, photo):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = Image.open(io.BytesIO(photo())).transpose(Image.Transpose.ROTATE_90)
    picture = prepared(saved(sideways, format, exif=exif))
    assert picture.upright_size == (60, 40)
    assert np.abs(picture.pixels.astype(int) - prepared(photo()).pixels).mean() < 5


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), 255),
        (Image.new("LA", (4, 4), (0, 128)), 127),
        (Image.new("I;16", (4, 4), 100 * 257), 100),
    ],
)
def test_transparency_lies_over_white_and_deep_greys_are_scaled(image, colour):
    assert (prepared(saved(image)).pixels == colour).all()


def test_a_large_jpeg_decodes_scaled_down_to_nearly_the_same_pixels(photo):
    data = photo(size=(3000, 2200), format="JPEG")
    full = np.asarray(Image.open(io.BytesIO(data)).resize((16, 16), Image.Resampling.BILINEAR))
    picture = prepared(data, max_megapixels=1)
    assert picture.upright_size == (3000, 2200)
    assert np.abs(picture.pixels.astype(int) - full).max() <= 2


def test_other_pictures_have_the_lower_limit(photo):
    with pytest.raises(LimitError, match="limit of 1 megapixels"):
        prepared(photo(size=(1100, 1000), format="JPEG", progressive=True), max_megapixels=1)


def test_a_bad_file_is_told_apart(photo):
    cases = {b"": "empty", b"hello": "not a picture", photo()[:-200]: "cut off"}
    for data, message in (cases | {photo(format="PCX"): "not a picture"}).items():
        with pytest.raises(InputError, match=message):
            prepared(data)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_undone_as_pillow_does(orientation, photo):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data := photo(exif=exif))))
    assert prepared(data).upright_size == upright.size
    assert (prepared(data).pixels == prepared(saved(upright)).pixels).all()


def test_pillows_own_limit_is_kept_and_stops_only_what_is_past_ours():
    assert prepared(saved(Image.new("L", (14_000, 14_000)), "JPEG")).upright_size[0] == 14_000
    with pytest.raises(LimitError, match="64 megapixels"):
        prepared(saved(Image.new("1", (14_000, 14_000))))
    assert Image.MAX_IMAGE_PIXELS
