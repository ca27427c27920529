import csv
import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps

from regard.errors import InputError, LimitError
from regard.manifest import Preprocessing, Resizing
from regard.runtime.vision import colour
from regard.runtime.vision.pictures import prepare
from regard.settings import ModelSettings

SMALL = Preprocessing(width=16, height=16, resample="bilinear", mean=(0, 0, 0), std=(1, 1, 1))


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
    assert picture.box == (0, 0, 60, 40)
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
    assert picture.box == (0, 0, 3000, 2200)
    assert np.abs(picture.pixels.astype(int) - full).max() <= 2


def test_other_pictures_have_the_lower_limit(photo):
    with pytest.raises(LimitError, match="limit of 1 megapixels"):
        prepared(photo(size=(1100, 1000), format="JPEG", progressive=True), max_megapixels=1)


def test_a_jpeg_in_several_scans_has_the_lower_limit(photo):
    data = photo(size=(1100, 1000), format="JPEG")
    assert prepared(data, max_megapixels=1).box[2] == 1100
    start = data.index(b"\xff\xda")
    first_channel_only = b"\xff\xda\0\x08\x01\x01\0\0\x3f\0"
    with pytest.raises(LimitError, match="limit of 1 megapixels"):
        prepared(data[:start] + first_channel_only + data[start + 14 :], max_megapixels=1)


def test_a_file_of_endless_markers_is_refused():
    with pytest.raises(LimitError, match="65536 segments"):
        prepared(b"\xff\xd8" + b"\xff\xfe\0\x02" * 200_000)


def test_a_side_has_a_limit_too():
    with pytest.raises(LimitError, match="65535 pixels a side"):
        prepared(saved(Image.new("1", (1, 70_000))))


@pytest.mark.parametrize(("mode", "format"), [("RGBA", "PNG"), ("I;16", "PNG"), ("F", "TIFF")])
def test_working_in_strips_changes_no_pixel(mode, format, photo, monkeypatch):
    image = Image.open(io.BytesIO(photo()))
    if mode == "RGBA":
        image.putalpha(image.getchannel("G"))
    else:
        image = image.convert("L").convert("I").point(lambda x: x * 200).convert(mode)
    whole = prepared(saved(image, format)).pixels
    monkeypatch.setattr(colour, "STRIP_PIXELS", 400)
    assert whole.std() > 10
    assert (prepared(saved(image, format)).pixels == whole).all()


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
    assert prepared(data).box[2:] == upright.size
    assert (prepared(data).pixels == prepared(saved(upright)).pixels).all()


def test_pillows_own_limit_is_kept_and_stops_only_what_is_past_ours():
    assert prepared(saved(Image.new("L", (14_000, 14_000)), "JPEG")).box[2] == 14_000
    with pytest.raises(LimitError, match="64 megapixels"):
        prepared(saved(Image.new("1", (14_000, 14_000))))
    assert Image.MAX_IMAGE_PIXELS


def test_the_background_is_the_bundles():
    black = SMALL.model_copy(update={"background": (0, 0, 9)})
    clear = [
        saved(Image.new(mode, (4, 4), value), transparency=value)
        for mode, value in (("I;16", 40_000), ("L", 200), ("RGB", (9, 8, 7)), ("P", 0))
    ]
    for data in clear:
        assert (prepare(data, black, ModelSettings()).pixels == (0, 0, 9)).all()


@pytest.mark.parametrize(("mode", "value"), [("F", 0.4), ("F", 102.0), ("I", 102)])
def test_floats_and_wide_integers_are_scaled(mode, value):
    assert (prepared(saved(Image.new(mode, (4, 4), value), "TIFF")).pixels == 102).all()


def test_a_colour_profile_is_applied_unless_it_does_not_fit(photo):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # The same profile with red and green changed over.
    swapped = srgb.replace(b"rXYZ", b"****").replace(b"gXYZ", b"rXYZ").replace(b"****", b"gXYZ")
    plain = prepared(photo()).pixels
    turned = prepared(photo(icc_profile=swapped)).pixels
    assert np.abs(turned.astype(int) - plain[..., [1, 0, 2]]).max() <= 2
    for profile in (srgb, b"not a profile"):
        assert (prepared(photo(icc_profile=profile)).pixels == plain).all()
    assert (prepared(saved(Image.new("L", (4, 4), 90), icc_profile=swapped)).pixels == 90).all()


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF"])
def test_an_animation_shows_its_first_frame(format):
    first, second = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    data = saved(first, format, save_all=True, append_images=[second], lossless=True)
    assert (prepared(data).pixels == (255, 0, 0)).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"])
def test_a_file_cut_off_anywhere_says_so(format, photo):
    data = photo(size=(200, 150), format=format)
    for length in (20, 60, len(data) // 2, len(data) * 9 // 10):
        with pytest.raises(InputError, match="cut off"):
            prepared(data[:length])


def test_a_very_long_picture_is_cropped_without_being_resized_whole():
    cover = Resizing(width=2000, height=2000, keep_shape=True, round_margins=True)
    image = Image.new("L", (1, 60_000))
    image.paste(200, (0, 29_000, 1, 31_000))
    picture = prepare(
        saved(image), SMALL.model_copy(update={"before_crop": cover}), ModelSettings()
    )
    assert (picture.pixels == 200).all()


def test_sample_files_behave_as_listed(shared_data):
    folder = shared_data / "formats"
    with (folder / "files.tsv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    size = SMALL.model_copy(update={"width": 32, "height": 32})

    def pixels(name):
        return prepare((folder / name).read_bytes(), size, ModelSettings()).pixels.astype(int)

    assert len(rows) > 100
    for row in rows:
        if row["expect"] == "picture":
            difference = np.abs(pixels(row["path"]) - pixels(row["same_as"] or row["path"]))
            assert difference.mean() < (1.5 if "gamut" in row["path"] else 4), row
        elif "only verify() objects" not in row["note"]:
            with pytest.raises(InputError, match=r"not a picture|damaged"):
                pixels(row["path"])
    arrow = prepare((folder / "heif/arrow.heic").read_bytes(), size, ModelSettings())
    assert arrow.box == pytest.approx((0, 0, 3024, 4032))
