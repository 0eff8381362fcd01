"""The demo set: small, seeded substitute datasets, so that everything runs without a download.

Three textures are scikit-image's CC0 photographs and three are generated. Each image is a crop of
one texture at a random position, angle and scale, with uneven illumination and sensor noise.
"""

from functools import cache
from pathlib import Path

import numpy as np
import scipy
import skimage
from PIL import Image

from textonlib._kernels.standardisation import standardise_image
from textonlib._utils.arrays import Array
from textonlib.datasets.database import Database
from textonlib.datasets.outex import draw_half_splits
from textonlib.datasets.registry import DATABASES
from textonlib.datasets.scenes import MSRC_COLOURS
from textonlib.io import ImageSequence

CLASSES = ("brick", "grass", "gravel", "clouds", "pebbles", "weave")
IMAGE_SHAPE = (88, 88)
#: The dictionary size per class on the demo set.
TEXTONS_PER_CLASS = 10
#: The texture of each class of `MSRC_COLOURS`, in the same order.
_SCENE_TEXTURES = ("clouds", "pebbles", "grass", "gravel", "brick")
_SCENE_COUNT = 16
_SCENE_SHAPE = (96, 128)
#: As in Outex, the first 20 images of each class are not rotated.
_UPRIGHT_COUNT = 20


@cache
def load_demo_texture(name: str) -> Array:
    """Return one of `CLASSES` as a standardised 512 × 512 image."""
    if name in CLASSES[:3]:
        return standardise_image(getattr(skimage.data, name)())
    noise = np.random.default_rng(CLASSES.index(name)).standard_normal((3, 512, 512))

    def blur_noise(layer: int, sigma: float | tuple[float, float]) -> Array:
        return standardise_image(scipy.ndimage.gaussian_filter(noise[layer], sigma, mode="wrap"))

    if name == "clouds":
        return standardise_image(0.6 * blur_noise(0, 0.8) + blur_noise(1, 2) + blur_noise(2, 5))
    if name == "pebbles":
        return standardise_image(np.sqrt(np.abs(blur_noise(0, 3))) + 0.2 * blur_noise(1, 1))
    return standardise_image(blur_noise(0, (0.8, 4)) + blur_noise(1, (4, 0.8)) + blur_noise(2, 2))


def _render_view(
    name: str, shape: tuple[int, int], angle: float, rng: np.random.Generator
) -> Array:
    """Return a rotated uint8 crop of the texture `name`, at a random position and scale."""
    cos = np.cos(np.radians(angle))
    sin = np.sin(np.radians(angle))
    matrix = np.array([[cos, -sin], [sin, cos]]) * 2 ** rng.uniform(-0.5, 0.5)
    offset = rng.uniform(100, 412, 2) - matrix @ np.divide(shape, 2)
    surface = scipy.ndimage.affine_transform(
        load_demo_texture(name), matrix, offset, shape, order=1, mode="mirror"
    )
    row_gain, column_gain = [np.linspace(-1, 1, size) * rng.normal(0, 0.06) for size in shape]
    pixels = (125 + rng.uniform(22, 34) * surface) * (1 + np.add.outer(row_gain, column_gain))
    pixels += rng.normal(0, rng.uniform(1, 4), shape)
    return np.clip(np.rint(pixels), 0, 255).astype(np.uint8)


def _generate_scenes() -> Database:
    """Return scenes of three textures each, in horizontal bands with sinusoidal boundaries."""
    rng = np.random.default_rng(0)
    rows, columns = np.indices(_SCENE_SHAPE, sparse=True)
    photographs = []
    region_maps = []
    labels = []
    for _ in range(_SCENE_COUNT):
        scene_labels = np.sort(rng.choice(len(MSRC_COLOURS), 3, replace=False))
        waves = 8 * np.sin(columns / rng.uniform(8, 25) + rng.uniform(0, 6, (2, 1, 1)))
        regions = (rows > waves + np.reshape((32, 64), (2, 1, 1))).sum(axis=0)
        textures = [_SCENE_TEXTURES[label] for label in scene_labels]
        views = [_render_view(name, _SCENE_SHAPE, rng.uniform(0, 90), rng) for name in textures]
        photographs.append(np.choose(regions, views))
        region_maps.append(regions.astype(np.int16))
        labels += list(scene_labels)
    images = ImageSequence(photographs)
    maps = ImageSequence(region_maps)
    return Database(
        "scenes", "demo", "demo", images, np.array(labels), tuple(MSRC_COLOURS), regions=maps
    )


def write_demo_directory(directory: Path, count: int = 12) -> Path:
    """Save demo images as PNG files, with one subdirectory per class.

    Parameters
    ----------
    directory : Path
        The output directory.
    count : int, default=12
        The number of images per class, at most 40.

    Returns
    -------
    Path
        `directory`.
    """
    demo = load_demo_database("uiuc")
    for label, name in enumerate(CLASSES):
        (directory / name).mkdir(parents=True)
        for index, image in enumerate(demo.images[demo.labels == label][:count]):
            Image.fromarray(image).save(directory / name / f"{index:02}.png")
    return directory


@cache
def load_demo_database(name: str) -> Database:
    """Return the demo set with the structure of the dataset `name`, so its protocol applies."""
    if name == "scenes":
        return _generate_scenes()
    class_size = 2 * _UPRIGHT_COUNT if name == "outex_rotated" else DATABASES[name].images_per_class
    labels = np.repeat(np.arange(len(CLASSES)), class_size)
    upright_count = _UPRIGHT_COUNT if name.startswith("outex") else 0
    upright_mask = np.tile(np.arange(class_size) < upright_count, len(CLASSES))
    rng = np.random.default_rng(list(DATABASES).index(name))
    images = [
        _render_view(CLASSES[label], IMAGE_SHAPE, 0 if is_upright else rng.uniform(0, 90), rng)
        for label, is_upright in zip(labels, upright_mask, strict=True)
    ]
    splits = draw_half_splits(labels) if name == "outex" else None
    if name == "outex_rotated":
        splits = (upright_mask[None], ~upright_mask[None])
    return Database(name, "demo", "demo", ImageSequence(images), labels, CLASSES, problems=splits)
