"""Textons and sieves for texture classification.

Public names are imported on first use, so that ``import textonlib`` costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "read_image": "images",
    "to_grey": "images",
    "filter_bank": "filters",
    "lbp": "textons.lbp",
    "binary_mr8": "textons.mr8",
    "binary_joint": "textons.joint",
    "binary_fractal": "textons.fractal",
    "multiscale": "textons.multiscale",
    "nearest_texton": "textons.nearest",
    "sieve": "morphology.sieve",
    "sieve_1d": "morphology.sieve_1d",
    "channels": "morphology.moments",
    "channel_moments": "morphology.moments",
    "chi2_distances": "distances",
    "descriptor": "descriptors",
    "ChiSquareNN": "classify",
    "TextureClassifier": "beyond.classifier",
    "load_database": "databases",
    "benchmark": "experiments.benchmark",
    "evaluate": "evaluation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'textonlib' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"textonlib.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
