"""Cross-validate any row of the papers' accuracy tables."""

from collections.abc import Sequence

from sklearn.base import BaseEstimator

from textonlib._utils.arrays import check_choice
from textonlib.experiments import guo, southam
from textonlib.experiments.context import ExperimentContext
from textonlib.experiments.parameters import check_positive_integers
from textonlib.model_selection.predictions import SplitPredictions

#: The rows of both papers, by database name and row name.
ROWS = guo.ROWS | southam.ROWS


class Study(ExperimentContext):
    """Compute results from the images in `data`, or from the stored intermediates without them.

    Parameters
    ----------
    data : str or Path, optional
        A directory that contains at least one of the papers' databases.
    jobs : int, optional
        The number of parallel workers; -1 uses all cores.
    cache : Path, optional
        The directory of the feature cache. The default is the user's cache directory.
    seed : int
        The seed of the splits. Dictionaries and noise do not depend on it.
    train : sequence of int
        The numbers of training images per class. The default is the numbers of Guo et al.
    demo : bool
        Whether to substitute the demo dataset for every database.
    shared_draw : bool
        For the databases of Guo et al.: whether all classes train on the same within-class indices.
    textons_per_class : int, optional
        The dictionary size of the statistical rows. The default is the paper's, for each database.
    patch_size : {3, 5, 7, 9, 11}, optional
        The patch width of both Joint rows. The default is 7.
    max_radius : int, optional
        The largest disc of the fractal rows. The default is 5, or 8 in the quoted rows of Table 5.
    measure : {"positive_part", "magnitude", "offset"} or callable, optional
        The measure of the fractal rows. By default each row keeps its own.
    scales : sequence of int, optional
        The scales of the sieves and granulometries. The default is (1, 2, 5, 13, 30).

    Notes
    -----
    A row that one of the last six parameters changes raises ValueError without its images.
    """

    def trial(
        self,
        row: str,
        name: str,
        *,
        train: Sequence[int] = (),
        classifier: BaseEstimator | None = None,
    ) -> SplitPredictions:
        """Cross-validate one row of the papers' tables.

        Parameters
        ----------
        row : str
            The name of the row, such as "Binary_MR8".
        name : str
            The name of the database, such as "kth_tips".
        train : sequence of int
            For the databases of Guo et al.: the numbers of training images per class.
        classifier : estimator, optional
            For the databases of Southam and Harvey: a replacement for their classifier.

        Returns
        -------
        SplitPredictions
            For each column of the table, integer class indices of shape (n_splits, n_images).
        """
        check_choice("database", name, ROWS)
        check_choice("row", row, ROWS[name])
        train_sizes = check_positive_integers("train", train)
        if name in guo.ROWS:
            if classifier is not None:
                raise ValueError(f"classifier must be None for {name}; got {classifier!r}")
            return guo.predict_row(self, row, name, train_sizes)
        if train_sizes:
            raise ValueError(f"train must be empty for {name}, whose splits are fixed; got {train}")
        return southam.predict_row(self, row, name, classifier)
