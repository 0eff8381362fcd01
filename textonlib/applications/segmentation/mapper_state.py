"""The fitted state of a `TextureMapper`, and its record in a model file."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.applications.common.model_file import Record
from textonlib.applications.segmentation.code_parameters import CodeParameters
from textonlib.applications.segmentation.novelty import NoveltyDetector
from textonlib.io import Channel

#: The valid window sizes, in pixels.
WINDOW_SIZES = (8, 16, 32, 64)
#: The model file's key for each field of `CodeParameters`, except the intensity scale.
_CODING_KEYS = {
    "cues": "groups",
    "bands": "band_count",
    "dark": "min_luminance",
    "span": "luminance_range",
    "accepts_equal_bands": "accepts_equal_bands",  # Absent in format 2.
}
#: The model file's keys for the fields of `NoveltyDetector`, in order.
_NOVELTY_KEYS = ("axes", "examples", "owners", "limits")


@dataclass(frozen=True, eq=False)
class MapperState:
    """Everything that `TextureMapper.fit` learns."""

    classes: Array
    colours: list[str]
    values: list[int]
    channel: Channel
    code_parameters: CodeParameters
    window_size: int
    denoising_strength: float
    weights: Array  #: (n_features, n_classes)
    novelty_detector: NoveltyDetector

    def to_record(self) -> Record:
        """Return the state under the keys of the model file."""
        fields = self.code_parameters._asdict()
        return {
            "classes": self.classes.tolist(),
            "colours": self.colours,
            "values": self.values,
            "coding": {key: fields[name] for key, name in _CODING_KEYS.items()},
            "window": self.window_size,
            "smoothing": self.denoising_strength,
            "intensity_scale": self.code_parameters.intensity_scale,
            "weights": self.weights,
        } | dict(zip(_NOVELTY_KEYS, self.novelty_detector, strict=True))

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Invert `to_record`. An inconsistent record raises KeyError, TypeError or ValueError."""
        fields = {_CODING_KEYS[key]: value for key, value in record["coding"].items()}
        fields["groups"] = tuple(fields["groups"])
        state = cls(
            classes=downcast_classes(np.array(record["classes"])),
            colours=record["colours"],
            values=record["values"],
            channel=record["parameters"]["channel"],
            code_parameters=CodeParameters(**fields, intensity_scale=record["intensity_scale"]),
            window_size=record["window"],
            denoising_strength=float(record["smoothing"]),
            weights=record["weights"],
            novelty_detector=NoveltyDetector._make(record[key] for key in _NOVELTY_KEYS),
        )
        feature_count = sum(state.code_parameters.get_bin_counts())
        class_count = len(state.classes)
        detector = state.novelty_detector
        if not (
            state.window_size in WINDOW_SIZES
            and state.weights.shape == (feature_count, class_count)
            and len(detector.projection) == feature_count
            and len(state.colours) == len(state.values) == len(detector.thresholds) == class_count
        ):
            raise ValueError(f"expected {feature_count} features and {class_count} classes")
        return state


def downcast_classes(classes: Array) -> Array:
    """Give non-negative integer classes the smallest dtype, since their maps can be large."""
    if classes.dtype.kind in "iu" and classes.min() >= 0:
        return classes.astype(np.min_scalar_type(classes.max()))
    return classes
