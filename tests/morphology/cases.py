"""Small test images of several dtypes, and masks."""

import numpy as np

from tests.samples import make_smooth_image

SHAPES = [(1, 1), (1, 17), (13, 1), (2, 2), (12, 14)]


def generate_images(shapes=SHAPES):
    rng = np.random.default_rng(0)
    for shape in shapes:
        yield np.full(shape, 5, np.uint8)
        yield rng.integers(0, 3, shape).astype(np.uint8)
        yield rng.integers(0, 65536, shape).astype(np.uint16)
        yield make_smooth_image(shape).astype(np.int16) - 128
        yield rng.standard_normal(shape)


def make_masks(shape):
    rng = np.random.default_rng(0)
    y, x = np.indices(shape)
    radii = np.hypot(y / shape[0] - 0.5, x / shape[1] - 0.5)
    return {
        "disc": radii < 0.4,
        "hole": radii > 0.3,
        "blobs": make_smooth_image(shape, seed=5, sigma=min(shape) / 20) > 128,
        "speckle": rng.random(shape) > 0.1,
    }


def generate_masked_inputs(image, valid_mask):
    """Yield (image, keywords) for each way to pass a mask, with different invalid pixels."""
    noise = np.random.default_rng(1).integers(0, 256, image.shape).astype(image.dtype)
    yield np.where(valid_mask, image, noise), {"mask": valid_mask}
    yield image * valid_mask, {"mask": 255 * valid_mask.astype("u1")}
    yield np.ma.array(np.where(valid_mask, image, -1e9), mask=~valid_mask), {}
    yield np.where(valid_mask, image, np.nan), {}
