"""The public tools for notebooks, such as copies of ``14_your_own_data.ipynb``."""

from textonlib.applications.evaluation.report import plot_accuracy
from textonlib.applications.widgets import NeighbourExplorer
from textonlib.datasets.demo import write_demo_directory
from textonlib.experiments.reporting.session import Run
from textonlib.experiments.reporting.working_directory import change_to_base_directory
from textonlib.rendering.plots import plot_confusion_matrix
from textonlib.rendering.tables import CaptionedTable

__all__ = [
    "CaptionedTable",
    "NeighbourExplorer",
    "Run",
    "change_to_base_directory",
    "plot_accuracy",
    "plot_confusion_matrix",
    "write_demo_directory",
]
