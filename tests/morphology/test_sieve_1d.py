import numpy as np
import pytest
from numpy.testing import assert_array_equal

import textonlib as tl
from tests.morphology.cases import SHAPES, generate_images, generate_masked_inputs, make_masks
from tests.samples import make_smooth_image
from textonlib import reference


@pytest.mark.parametrize("angle", [0, 17, 30, -30, 45, 60, -60, 90, -90, 135, 180])
def test_sieve_1d_of_image_matches_reference(angle):
    for image in generate_images([*SHAPES, (5, 70), (70, 6)]):
        stack = tl.sieve_1d(image, range(8), angle)
        assert_array_equal(stack, reference.sieve_1d(image, range(8), angle))
        assert_array_equal(tl.sieve_1d(stack[-1], [7], angle)[0], stack[-1])


@pytest.mark.parametrize("angle", [0, 180])
def test_sieve_1d_of_signal_matches_reference(angle):
    for signal in (image[0] for image in generate_images([(1, 1), (1, 2), (1, 3), (1, 70)])):
        scales = range(len(signal) + 2)
        actual = tl.sieve_1d(signal, scales, angle)
        assert actual.dtype == signal.dtype
        assert_array_equal(actual, reference.sieve_1d(signal, scales, angle))


def test_sieve_1d_rejects_vertical_angle_for_signal():
    with pytest.raises(ValueError, match="1-D signal"):
        tl.sieve_1d([1, 2, 3], [1], 90)


def test_sieve_1d_of_long_signal_equals_image_row():
    rows = np.random.default_rng(0).integers(0, 9, (3, 5000))
    scales = [1, 2, 7, 100, 5000]
    rows[1] = (rows[1] - 4).cumsum()
    rows[2] = np.arange(5000) % 2
    assert_array_equal(
        np.stack([tl.sieve_1d(row, scales) for row in rows], 1), tl.sieve_1d(rows, scales)
    )


def test_sieve_1d_granule_length_equals_scale():
    signal = make_smooth_image((1, 2000), sigma=0.7)[0]
    for scale, granules in enumerate(tl.channels(signal, tl.sieve_1d(signal, range(1, 9))), 1):
        runs = np.split(granules, np.flatnonzero(np.diff(granules)) + 1)
        assert {len(run) for run in runs if run[0]} == {scale}


def test_sieve_1d_commutes_with_rotation():
    image = make_smooth_image((30, 90), sigma=0.7)
    stack = tl.sieve_1d(image, range(12), 0)
    assert_array_equal(tl.sieve_1d(np.rot90(image), range(12), 90), np.rot90(stack, 1, (1, 2)))


def test_sieve_1d_creates_no_extrema():
    stack = tl.sieve_1d(make_smooth_image((30, 90), sigma=0.7), range(12), 0)
    for rows in stack.astype(int).swapaxes(0, 1):
        slopes = [np.sign(steps[steps != 0]) for steps in np.diff(rows)]
        extremum_counts = [np.count_nonzero(np.diff(signs)) for signs in slopes]
        assert extremum_counts == sorted(extremum_counts, reverse=True)


@pytest.mark.parametrize("angle", [0, 30, -60, 90, 180])
def test_sieve_1d_of_image_skips_invalid_pixels(angle):
    image = make_smooth_image((19, 23), sigma=0.7)
    valid_mask = make_masks(image.shape)["hole"]
    expected = np.zeros((2, image.size))
    for line in reference.scan_lines(image.shape, angle):
        indices = line[valid_mask.ravel()[line]]
        expected[:, indices] = (
            reference.sieve_1d(image.ravel()[indices], [1, 4]) if len(indices) else 0
        )
    for pixels, options in generate_masked_inputs(image, valid_mask):
        actual = tl.sieve_1d(pixels, [1, 4], angle, **options)
        assert_array_equal(actual.data.reshape(2, -1), expected)
        assert (actual.mask == ~valid_mask).all()


def test_sieve_1d_of_signal_skips_nan():
    assert tl.sieve_1d([0, 9, np.nan, 9, 0], [1, 2]).tolist() == [
        [0, 9, None, 9, 0],
        [0, 0, None, 0, 0],
    ]
