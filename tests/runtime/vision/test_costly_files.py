"""Small files that would cost seconds or gigabytes, and sound ones that look like them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from benchmarks import hostile
from regard.errors import InputError, LimitError
from regard.manifest import Preprocessing
from regard.runtime.vision import jpeg
from regard.runtime.vision.pictures import OpenedPicture, prepare
from regard.settings import ModelSettings

SMALL = Preprocessing(width=16, height=16, resample="bilinear", mean=(0, 0, 0), std=(1, 1, 1))
REFUSED = {
    "a scan 6,000 times": "100 scans",
    "30 MB of JPEG tables": "tables",
    "overlapping Exif in a JPEG": "repeated bytes",
    "overlapping Exif in a PNG": "repeated bytes",
    "overlapping Exif in an AVIF": "repeated bytes",
    "overlapping TIFF tags": "repeated bytes",
    "a profile 20,000 times": "profiles and texts",
    "a run-length BMP of zeros": "pieces",
    "a run-length BMP of short rows": "10 megapixels",
    "ten million TIFF strips": "bytes of numbers",
    "TIFF strips that overlap": "read twice",
    "a tile far larger than its TIFF": "64 megapixels",
}


def prepared(data):
    return prepare(data, SMALL, ModelSettings())


def is_large(data):
    return OpenedPicture(data, SMALL, ModelSettings()).large_pixels > 0


@pytest.mark.parametrize(("name", "limit"), REFUSED.items())
def test_a_costly_file_is_refused_by_its_limit(name, limit):
    with pytest.raises(LimitError, match=limit):
        prepared(hostile.PICTURES[name]())


@pytest.mark.parametrize("name", sorted(hostile.PICTURES.keys() - REFUSED.keys()))
def test_spare_metadata_never_reaches_the_decoder(name):
    data = hostile.PICTURES[name]()
    assert len(jpeg.without_spare_metadata(data)[0]) < 1_100_000
    assert (prepared(data).pixels == prepared(hostile.jpeg_with(0xFE, b"")).pixels).all()


@pytest.mark.parametrize("hiding", [b"\xff\xfe\0\x04\xff\xd9", b"\xff\x02\xff\xff"])
def test_scans_cannot_hide_behind_a_false_end_or_length(hiding):
    data = hostile.repeated_scans(200, side=64)
    second = data.index(b"\xff\xda", data.index(b"\xff\xda") + 2)
    with pytest.raises(LimitError, match="scans"):
        prepared(data[:second] + hiding + data[second:])


def test_a_video_after_a_progressive_picture_is_no_scan(photo):
    data = photo(format="JPEG", progressive=True)
    assert (prepared(data + b"\xff\xda\0\2" * 500).pixels == prepared(data).pixels).all()


def test_many_scans_count_as_a_large_picture():
    assert not is_large(hostile.repeated_scans(1, side=500))
    assert is_large(hostile.repeated_scans(80, side=500))


def test_exif_in_two_segments_still_turns_the_picture():
    block = hostile.tiff([(ExifTags.Base.Orientation, 3, 1, 6)], bytes(70_000))
    wide = hostile.saved(Image.new("L", (20, 10)), "JPEG")
    parts = [b"Exif\0\0" + block[:60_000], b"Exif\0\0" + block[60_000:]]
    segments = b"".join(b"\xff\xe1" + (len(each) + 2).to_bytes(2) + each for each in parts)
    assert prepared(wide[:2] + segments + wide[2:]).box == (0, 0, 10, 20)


def test_a_sound_run_length_bmp_is_read():
    assert prepared(hostile.run_length_bmp(b"\x08\1\0\0" * 8)).box == (0, 0, 8, 8)


def sound_files():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = Image.linear_gradient("L").resize((12, 8)).convert("RGB")
    kinds = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "GIF", "BMP"]
    return [hostile.saved(image, format, exif=exif, progressive=True) for format in kinds]


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(sound_files()), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_gives_a_picture_or_an_input_error(data, place, noise):
    try:
        if is_large(damaged := data[:place] + noise + data[place + len(noise) :]):
            return
        picture = prepared(damaged)
    except InputError:
        return
    assert picture.pixels.shape == (16, 16, 3)


@given(st.sampled_from([0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xFE]), st.sampled_from(list(jpeg._METADATA)))
def test_work_grows_with_a_jpegs_segments_and_no_faster(count_work, marker, start):
    def work(count):
        return count_work(prepared, hostile.jpeg_with(marker, start + bytes(50), count))

    assert work(1600) <= 4.5 * work(400)
