"""Contact sheets: one thumbnail per class of a database, with a credit for the photographs."""

import matplotlib.pyplot as plt
import numpy as np

from textonlib._utils.output import write_atomically
from textonlib._utils.paths import ROOT
from textonlib.datasets import DATABASES
from textonlib.experiments.study import Study
from textonlib.io import resize_image
from textonlib.rendering import plots

_SHEET_DIRECTORY = ROOT / "data" / "sheets"
#: The photographers and the number of thumbnails per row, by database name.
_SHEETS = {
    "curet": ("Dana, van Ginneken, Nayar and Koenderink; cropped by Varma and Zisserman", 10),
    "uiuc": ("Lazebnik, Schmid and Ponce", 9),
    "kth_tips": ("Fritz, Hayman, Caputo and Eklundh", 10),
    "outex": ("Ojala et al., University of Oulu", 8),
}
_THUMBNAIL_PIXELS = 72
_THUMBNAIL_INCHES = 0.92
_DPI = 90


def get_contact_sheet(name: str, study: Study) -> bytes:
    """Return the JPEG of the database `name`: from its images if available, else as recorded."""
    if not study.has_images(name):
        return (_SHEET_DIRECTORY / f"{name}.jpg").read_bytes()
    database = study.get_database(name)
    indices = database.get_within_class_indices()
    thumbnails = []
    for image in database.images[indices == indices.max() // 2]:
        size = min(image.shape)
        top, left = np.subtract(image.shape, size) // 2
        crop = image[top : top + size, left : left + size]
        thumbnails.append(resize_image(crop, _THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
    credit, column_count = _SHEETS[name]
    title = f"{DATABASES[name].title}. Photographs: {credit}"
    with plt.rc_context(plots.STYLE | {"axes.titlesize": 7.5, "figure.titlesize": 10}):
        figure = plots.plot_gallery(
            thumbnails, database.classes, column_count, _THUMBNAIL_INCHES, title
        )
        plt.close(figure)
        return plots.encode_figure(figure, "jpeg", _DPI)


def record_contact_sheets(study: Study) -> None:
    """Write the contact sheet of each available database."""
    for name in filter(study.has_images, _SHEETS):
        write_atomically(_SHEET_DIRECTORY / f"{name}.jpg", get_contact_sheet(name, study))
