import numpy as np
import pytest
from PIL import Image

from regard.runtime.vision.colour import to_plain_mode

LEVELS = np.random.default_rng(0).integers(0, 256, (64, 64))


def shown(values):
    image = Image.fromarray(values.astype(np.float32))
    return np.asarray(to_plain_mode(image, (255, 255, 255)), int)


@pytest.mark.parametrize("white", [1, 255, 4095, 5.0])
@pytest.mark.parametrize("stray", [1.001, -0.01, 1e6, -9999, -3.4e38, np.nan, np.inf])
def test_a_stray_pixel_changes_no_other(white, stray):
    values = LEVELS / 255 * white
    values[0, 0] = stray * white if abs(stray) < 2 else stray
    assert np.abs(shown(values) - LEVELS).ravel()[1:].max() <= 1


@pytest.mark.parametrize("no_data", [-9999, -32768, 65535, -3.4e38])
@pytest.mark.parametrize("rows", [2, 50])
def test_rows_with_no_data_are_black_and_change_no_other(no_data, rows):
    values = LEVELS / 255
    values[:rows] = no_data
    assert (shown(values)[rows:] == LEVELS[rows:]).all()
    assert not shown(values)[:rows].any()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (LEVELS / 127.5 - 1, LEVELS),
        ((LEVELS > 250) * 255, (LEVELS > 250) * 255),
        (np.where(LEVELS > 250, 255, LEVELS // 32), np.where(LEVELS > 250, 255, LEVELS // 32)),
        (LEVELS * 0, LEVELS * 0),
    ],
    ids=["-1 to 1", "a mask", "stars at night", "black"],
)
def test_a_pictures_own_extremes_are_kept(values, expected):
    assert (shown(values) == expected).all()


def test_the_sample_files_look_like_their_photo(shared_data):
    photo = np.asarray(Image.open(shared_data / "formats/pillow/hopper.png").convert("L"), int)
    files = sorted((shared_data / "deep-grey").glob("*.tif"))
    assert len(files) == 3
    for values in (np.asarray(Image.open(file)) for file in files):
        assert np.abs(shown(values) - photo)[values >= 0].mean() < 2.5
