"""The fitted state of a `TextureClassifier`, and the keys that represent it in a model file."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from textonlib._utils.arrays import Array
from textonlib.applications.classification.feature_blocks import FEATURE_BLOCKS
from textonlib.applications.classification.kernel_ridge import KernelRidge
from textonlib.applications.classification.novelty import NoveltyDetector
from textonlib.applications.classification.scales import MIN_IMAGE_SIZE, SCALE_COUNT
from textonlib.applications.classification.stacked_ridge import StackedRidge
from textonlib.applications.classification.stacking import DEFAULT_INVERSE_TEMPERATURE
from textonlib.applications.common.feature_groups import FEATURE_GROUPS, check_ignored
from textonlib.applications.common.intensity import IntensityScale
from textonlib.applications.common.model_file import Record
from textonlib.io import Channel, check_channel

#: The header keys that version 1 lacks. With these values it is a model of the textons alone.
_HEADER_DEFAULTS: Record = {
    "ignore": [],
    "shares": {"textons": 1.0},
    "cues": {group: float(group == "pattern") for group in FEATURE_GROUPS},
    "sharpness": DEFAULT_INVERSE_TEMPERATURE,
    "limit": None,
    "window": None,
    "bands": [1],
    "names": {},
}


@dataclass
class ClassifierState:
    """Everything that `TextureClassifier.fit` learns."""

    classes: Array
    channel: Channel
    ignored_groups: tuple[str, ...]
    intensity_scale: IntensityScale | None  #: None in model formats 1 and 2.
    model: StackedRidge
    image_indices: Array  #: (n_landmarks,): the training image of each landmark.
    image_names: dict[int, str]  #: By index, for the images in `image_indices`.
    crop_area: int | None = None  #: None if the samples are whole images.
    #: The model of images of at least `min_large_area`. Its classes are indices into `classes`.
    large_image_state: "ClassifierState | None" = None
    min_large_area: float = 0.0

    def to_record(self) -> Record:
        """Return the state under the keys of the model file."""
        record: Record = {
            "classes": np.array(self.classes.tolist()).tolist(),
            "channel": str(self.channel),
            "ignore": self.ignored_groups,
            "intensity_scale": self.intensity_scale,
            "shares": self.model.block_weights,
            "offsets": self.model.class_offsets,
            "sharpness": self.model.inverse_temperature,
            "cues": self.model.group_importances,
            "spacings": self.model.novelty_detector.typical_distances,
            "limit": self.model.novelty_detector.threshold,
            "bands": self.model.band_counts,
            "positions": self.image_indices,
            "names": self.image_names,
            "window": self.crop_area,
        }
        for block_name, ridge in self.model.ridges.items():
            for field in "landmarks", "gamma", "centre", "scale", "weights":
                record[_get_key_prefix(block_name) + field] = getattr(ridge, field)
        if self.large_image_state is not None:
            record["large_model"] = self.large_image_state.to_record()
            record["min_large_area"] = self.min_large_area
        return record

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Invert `to_record`, for any format version. An inconsistent record raises an error."""
        record = _HEADER_DEFAULTS | record
        classes = np.array(record["classes"])
        sample_count = len(record["weights"]) // SCALE_COUNT
        blocks = ["textons", *record["shares"]]
        detector = NoveltyDetector(
            _get_array(record, "spacings", (sample_count,), 1.0),
            None if record["limit"] is None else float(record["limit"]),
        )
        model = StackedRidge(
            ridges={name: _read_ridge(record, name, sample_count, classes) for name in blocks},
            block_weights={name: float(record["shares"][name]) for name in blocks},
            class_offsets=_get_array(record, "offsets", classes.shape, 0.0),
            inverse_temperature=float(record["sharpness"]),
            group_importances={group: float(record["cues"][group]) for group in FEATURE_GROUPS},
            novelty_detector=detector,
            band_counts=[int(count) for count in record["bands"]],
        )
        channel = record["channel"]
        check_channel(channel)
        state = cls(
            classes=classes,
            channel=int(channel) if channel.isdecimal() else channel,
            ignored_groups=check_ignored(record["ignore"]),
            intensity_scale=record["intensity_scale"],
            model=model,
            image_indices=_get_array(record, "positions", (sample_count,), 0),
            image_names={int(index): str(name) for index, name in record["names"].items()},
            crop_area=record["window"] and max(int(record["window"]), MIN_IMAGE_SIZE**2),
        )
        if "large_model" in record:
            if not set(record["large_model"]["classes"]) <= set(range(len(classes))):
                raise ValueError(f"the classes of large_model must be indices below {len(classes)}")
            state.large_image_state = cls.from_record(record["large_model"])
            state.min_large_area = float(record["min_large_area"])
        return state


def _get_key_prefix(block_name: str) -> str:
    return "" if block_name == "textons" else f"{block_name}_"


def _read_ridge(record: Record, block_name: str, sample_count: int, classes: Array) -> KernelRidge:
    block = FEATURE_BLOCKS[block_name]
    prefix = _get_key_prefix(block_name)
    vector_count = sample_count * block.scale_count
    return KernelRidge(
        _get_array(record, f"{prefix}landmarks", (vector_count, block.width)),
        float(record[f"{prefix}gamma"]),
        _get_array(record, f"{prefix}centre", (block.width,), 0.0),
        _get_array(record, f"{prefix}scale", (block.width,), 1.0),
        _get_array(record, f"{prefix}weights", (vector_count, *classes.shape)),
    )


def _get_array(
    record: Record, key: str, shape: tuple[int, ...], default: float | None = None
) -> Array:
    """Return the array of `shape` under `key`. If version 1 lacks it, it has a `default` value."""
    array: Array = record[key] if default is None or key in record else np.full(shape, default)
    if array.shape != shape or array.size == 0:
        raise ValueError(f"{key} must have the non-empty shape {shape}; got {array.shape}")
    return array
