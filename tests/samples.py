"""Images and directories for the tests."""

import numpy as np
from PIL import Image
from scipy import ndimage

from textonlib import load_database


def make_smooth_image(shape, seed=0, sigma=1.5):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), sigma)
    return np.clip(128 + 40 * noise / (noise.std() or 1), 0, 255).astype(np.uint8)


def make_edge_case_images(shape):
    """Return images with exact ties, on which rounding errors can change a comparison."""
    rng = np.random.default_rng(1)
    y, x = np.indices(shape)
    return {
        "smooth": make_smooth_image(shape),
        "flat": np.full(shape, 77, np.uint8),
        "saturated": np.where(x < 0.8 * shape[1], 255, make_smooth_image(shape)).astype(np.uint8),
        "ties": rng.integers(0, 3, shape).astype(np.uint8),
        "ramp": ((x + y) % 256).astype(np.uint8),
        "checks": ((x // 4 + y // 4) % 2 * 200).astype(np.uint8),
    }


def save_image(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)
    return path


def write_class_directories(root, classes=("brick", "grass", "gravel"), count=8, name="{}.png"):
    demo = load_database("uiuc", demo=True)
    for label, class_name in enumerate(classes):
        for index, image in enumerate(demo.images[demo.labels == label][:count]):
            save_image(image, root / class_name / name.format(index, index // 2))
    return root
