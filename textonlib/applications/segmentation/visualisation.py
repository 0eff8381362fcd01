"""Present a segmentation as a label image, an overlay with a legend, and a table of areas."""

import io
import math
from collections.abc import Sequence
from textwrap import shorten

import imagecodecs
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image, ImageOps

from textonlib._utils.arrays import Array
from textonlib.rendering import plots

#: The limits of the longer side of an overlay without its legend, in pixels.
_MIN_OVERLAY_SIZE = 400
_MAX_OVERLAY_SIZE = 1600
#: The grey level that is reserved for region boundaries.
_BOUNDARY_LEVEL = 255
_UNASSIGNED_NAME = "(unassigned)"
_MAX_NAME_LENGTH = 40
_LEGEND_ROW_COUNT = 26
#: The golden angle, as a fraction of the hue circle.
_HUE_STEP = 0.382


class Legend:
    """The name, colour and stored value of each class number of `TextureMapper.label_image`.

    Unassigned pixels are stored as the lowest value that no class has.
    """

    def __init__(
        self, classes: Array, colours: Sequence[str] = (), values: Sequence[int] = ()
    ) -> None:
        values = list(values or range(1, len(classes) + 1))
        values.insert(0, min(set(range(len(values) + 1)) - set(values)))
        self.values = np.array(values, np.min_scalar_type(max(values)))
        self.names = [_UNASSIGNED_NAME, *map(str, classes)]
        hues = mpl.colormaps["hsv"](np.arange(len(classes)) * _HUE_STEP % 1)
        defaults = plots.COLOURS[:-1] + [to_hex(hue) for hue in hues]
        unused = (colour for colour in defaults if colour not in colours)
        colours_or_blanks = colours or [""] * len(classes)
        self.colours = ["#000000"] + [colour or next(unused) for colour in colours_or_blanks]
        self._palette = np.rint(255 * to_rgba_array(self.colours)[:, :3]).astype(np.uint8)

    def encode_labels(self, class_numbers: Array) -> bytes:
        """Return a PNG label image: indexed, or 16-bit grey if a value is above 255."""
        label_image = Image.fromarray(self.values[class_numbers])
        if self.values.dtype == np.uint8:
            palette = np.zeros((256, 3), np.uint8)
            palette[self.values] = self._palette * (self.values > 0)[:, None]
            label_image.putpalette(palette.tobytes())
        buffer = io.BytesIO()
        label_image.save(buffer, "png")
        return buffer.getvalue()

    def measure_areas(self, class_numbers: Array) -> pd.DataFrame:
        """Return the area of each class, followed by the unassigned area if there is any."""
        counts = sum(np.bincount(row, minlength=len(self.names)) for row in class_numbers)
        table = pd.DataFrame({"class": self.names, "value": self.values, "colour": self.colours})
        table = table.assign(pixels=counts, percent=np.round(100 * counts / class_numbers.size, 3))
        return pd.concat([table[1:], table[:1].query("pixels > 0")], ignore_index=True)

    def render_overlay(self, image: Array, class_numbers: Array) -> Array:
        """Return `image` as uint8 RGB, blended with the class colours. Boundaries are opaque."""
        stride = math.ceil(max(class_numbers.shape) / _MAX_OVERLAY_SIZE)
        labels = class_numbers[::stride, ::stride]
        levels = _stretch_contrast(np.ma.atleast_3d(image[::stride, ::stride]))
        padded = np.pad(labels, 1, "edge")
        is_boundary = padded[2:, 1:-1] != padded[:-2, 1:-1]
        is_boundary |= padded[1:-1, 2:] != padded[1:-1, :-2]
        levels[is_boundary & (labels > 0)] = _BOUNDARY_LEVEL
        grey_ramp = np.arange(_BOUNDARY_LEVEL + 1)[:, None]
        lookup_table = (self._palette[:, None] + grey_ramp) // 2  # (class number, level, RGB)
        lookup_table[0] = grey_ramp
        lookup_table[1:, _BOUNDARY_LEVEL] = self._palette[1:]
        indices = labels.astype(np.uint16) << 8 | levels
        return lookup_table.astype(np.uint8).reshape(-1, 3).take(indices, axis=0)

    def make_handles(self) -> list[Patch]:
        """Return a Matplotlib legend handle for each class."""
        handles = []
        for name, colour in zip(self.names[1:], self.colours[1:], strict=True):
            label = shorten(name, _MAX_NAME_LENGTH) if " " in name else name[:_MAX_NAME_LENGTH]
            handles.append(Patch(color=colour, label=f" {label}"))  # Matplotlib hides "_label".
        return handles

    def encode_overlay(self, image: Array, class_numbers: Array) -> bytes:
        """Return `render_overlay` as a PNG, with a legend that gives each class's percentage."""
        overlay = Image.fromarray(self.render_overlay(image, class_numbers))
        factor = math.ceil(_MIN_OVERLAY_SIZE / max(overlay.size))
        overlay = ImageOps.scale(overlay, factor, Image.Resampling.NEAREST)
        legend = self._render_legend(class_numbers, dpi=max(100, max(overlay.size) // 7))
        size = (overlay.width + legend.width, max(overlay.height, legend.height))
        canvas = Image.new("RGB", size, "white")
        canvas.paste(overlay)
        canvas.paste(legend, (overlay.width, 0))
        # Texture has few repeated byte sequences, so searching for them would only cost time.
        options = {"strategy": imagecodecs.PNG.STRATEGY.RLE, "filter": imagecodecs.PNG.FILTER.SUB}
        return bytes(imagecodecs.png_encode(np.asarray(canvas), **options))

    def _render_legend(self, class_numbers: Array, dpi: int) -> Image.Image:
        handles = self.make_handles()
        percentages = self.measure_areas(class_numbers)["percent"]
        if len(percentages) > len(handles):
            handles.append(Patch(color="#999999", label=f" {_UNASSIGNED_NAME}"))
        for handle, percentage in zip(handles, percentages, strict=True):
            handle.set_label(f"{handle.get_label()}: {percentage:.1f}%")
        column_count = math.ceil(len(handles) / _LEGEND_ROW_COUNT)
        style = plots.STYLE | {"savefig.bbox": "tight", "figure.constrained_layout.use": False}
        with mpl.rc_context(style):
            figure = Figure((0.1, 0.1))
            figure.legend(handles=handles, loc="upper left", ncols=column_count)
            return Image.open(io.BytesIO(plots.encode_figure(figure, "png", dpi)))


def _stretch_contrast(image: Array) -> Array:
    """Map the central 98% of the band sums of `image` to uint8 levels below `_BOUNDARY_LEVEL`."""
    grey = np.ma.filled(image.astype(float), np.nan) @ np.ones(image.shape[2])
    sample = grey[np.isfinite(grey)]
    sample = sample[:: sample.size // 2**16 | 1]
    low, high = np.quantile(sample, (0.01, 0.99)) if sample.size else (0, 1)
    levels = (grey - low) * (_BOUNDARY_LEVEL / (high - low or 1))
    return np.asarray(np.fmin(np.fmax(levels, 0), _BOUNDARY_LEVEL - 1), np.uint8)
