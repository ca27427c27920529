import torch

from regard.models import swin


def test_windows_are_squares_of_neighbours():
    windows = swin.partition_windows(torch.arange(16).view(4, 4), (2, 2))
    assert windows.tolist() == [[0, 1, 4, 5], [2, 3, 6, 7], [8, 9, 12, 13], [10, 11, 14, 15]]


def test_a_shift_wraps_around_and_padding_points_past_the_last_token():
    assert swin.window_order((3, 3), (2, 2), (1, 1)).tolist() == [
        [4, 5, 7, 8],
        [9, 3, 9, 6],
        [9, 9, 1, 2],
        [9, 9, 9, 0],
    ]


def test_pairs_at_the_same_offset_share_a_bias():
    index = swin.relative_position_index((2, 2))
    assert index.tolist() == [[4, 3, 1, 0], [5, 4, 2, 1], [7, 6, 4, 3], [8, 7, 5, 4]]


def test_the_mask_parts_only_tokens_joined_by_the_wrap():
    allowed = swin.shift_mask((4, 4), (2, 2), (1, 1)) == 0
    assert allowed.sum((1, 2)).tolist() == [16, 8, 8, 4]
    assert not swin.shift_mask((4, 4), (2, 2), (0, 0)).any()
