import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.morphology.cases import generate_masked_inputs, make_masks
from tests.samples import make_smooth_image
from textonlib import reference
from textonlib.baselines.dtcwt import dtcwt_packets, split_band


def compute_dtcwt(image):
    """Return the low-pass image, and three levels of complex bands at 15°, 45°, ..., 165°."""
    low_pass = image.astype(np.float32)
    levels = []
    for level in range(3):
        subbands = split_band(low_pass, level).swapaxes(1, 2).copy()
        low_pass = subbands[0]
        a, b, c, d = (subbands[1:, y::2, x::2] for y, x in np.ndindex(2, 2))
        bands = np.concatenate([a - d + 1j * (b + c), a + d + 1j * (b - c)]) / 2**0.5
        levels.append(np.dstack(bands[[0, 2, 1, 4, 5, 3]]))
    return low_pass, levels


def test_split_band_preserves_energy():
    image = make_smooth_image((64, 96), sigma=0.5) - 128.0
    low_pass, levels = compute_dtcwt(image)
    energy = (low_pass**2).sum() + sum((np.abs(bands) ** 2).sum() for bands in levels)
    assert energy == pytest.approx((image**2).sum(), rel=0.02)


@pytest.mark.parametrize("band", range(6))
def test_split_band_is_oriented_and_shift_invariant(band):
    y, x = np.indices((96, 96))
    angle = np.radians(15 + 30 * band)
    wave = np.cos(
        1.1 * (np.sin(angle) * x + np.cos(angle) * y) / max(abs(np.sin(angle)), abs(np.cos(angle)))
    )
    magnitudes = np.abs(compute_dtcwt(wave)[1][1][4:-4, 4:-4])
    assert magnitudes.mean(axis=(0, 1)).argmax() == band
    assert magnitudes[..., band].std() < 0.15 * magnitudes[..., band].mean()


def test_dtcwt_packets_start_with_first_level_of_transform():
    image = make_smooth_image((40, 54))
    magnitudes = np.abs(compute_dtcwt((image - image.mean()) / image.std())[1][0])
    features = dtcwt_packets(image).reshape(-1, 2)[2:8]
    assert_allclose(np.sort(features[:, 0]), np.sort(magnitudes.mean(axis=(0, 1))), rtol=1e-4)
    assert_allclose(np.sort(features[:, 1]), np.sort(magnitudes.std(axis=(0, 1))), rtol=1e-4)


@pytest.mark.parametrize("shape", [(8, 8), (9, 15), (22, 67), (70, 12)])
def test_dtcwt_packets_match_reference(shape):
    image = make_smooth_image(shape, sigma=0.7)
    assert_allclose(dtcwt_packets(image), reference.dtcwt(image), atol=1e-5)


@pytest.mark.parametrize("shape", [(33, 47), (46, 36)])
def test_dtcwt_packets_ignore_invalid_pixels(shape):
    image = make_smooth_image(shape)
    for valid_mask in make_masks(shape).values():
        first, *rest = (
            dtcwt_packets(pixels, **options)
            for pixels, options in generate_masked_inputs(image, valid_mask)
        )
        assert_allclose(rest, [first] * 3, rtol=1e-4)


def test_dtcwt_packets_with_rectangular_mask_equal_crop():
    image = make_smooth_image((40, 50))
    valid_mask = np.zeros((40, 50), bool)
    valid_mask[3:30, 7:45] = True
    assert_allclose(dtcwt_packets(image, mask=valid_mask), dtcwt_packets(image[3:30, 7:45]))


@pytest.mark.parametrize("name", ["disc", "hole", "blobs", "speckle"])
def test_dtcwt_packets_have_small_bias_at_mask_edge(name):
    image = make_smooth_image((150, 170), sigma=0.8)
    unmasked = dtcwt_packets(image)
    valid_mask = make_masks(image.shape)[name]
    actual = dtcwt_packets(image, mask=valid_mask)
    zeroed = dtcwt_packets(image * valid_mask)
    assert (
        np.median(np.abs(actual / unmasked - 1))
        < 0.06
        < np.median(np.abs(zeroed / unmasked - 1)) / 3
    )


def test_dtcwt_packets_reject_narrow_mask():
    with pytest.raises(ValueError, match="bounding box of at least 8×8"):
        dtcwt_packets(make_smooth_image((40, 50)), mask=np.indices((40, 50))[0] < 5)
