"""Synthetic classes of images. A sampler is a function from a seed to an image of one class."""

import itertools
from pathlib import Path

import numpy as np

import textonlib as tl
from tests.samples import make_smooth_image

MODELS = Path(__file__).parents[2] / "models"


def make_sampler(sigma=1.0, size=48, transform=lambda image: image):
    return lambda seed: transform(make_smooth_image((size, size), seed, sigma))


def make_colour_sampler(*gains, **options):
    def apply_gains(image):
        return (image[..., None] * gains).astype(np.uint8)

    return make_sampler(transform=apply_gains, **options)


#: For each feature group, two classes that only this group separates.
SAMPLERS = {
    "colour": (make_colour_sampler(0.9, 0.6, 0.6), make_colour_sampler(0.6, 0.753, 0.6)),
    "tone": (
        make_sampler(transform=lambda image: image // 2),
        make_sampler(transform=lambda image: image // 2 + 100),
    ),
    "direction": (make_sampler((1, 3)), make_sampler((3, 1))),
}


def sample_dataset(samplers, counts, seed=0):
    """Return images and labels; `counts` is one number, or one per sampler."""
    labels = np.repeat(np.arange(len(samplers)), counts)
    seeds = itertools.count(10_000 * seed)
    return [samplers[label](next(seeds)) for label in labels], labels


def fit_to_samplers(samplers, counts=10, **options):
    return tl.TextureClassifier(**options).fit(*sample_dataset(samplers, counts))


def compute_min_recall(model, samplers, count=20):
    images, labels = sample_dataset(samplers, count, seed=1)
    return (model.predict(images) == labels).reshape(len(samplers), -1).mean(axis=1).min()
