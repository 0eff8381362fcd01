"""The structure, directories and download URLs of each of the papers' datasets."""

from typing import NamedTuple


class Archive(NamedTuple):
    """A downloadable archive."""

    url: str
    megabytes: int  #: Estimated from the files that it contains.
    checksum: str | None = None


class PinnedCommit(NamedTuple):
    """A third party's repository, at the commit that the recorded results were computed from."""

    url: str
    commit: str
    megabytes: int

    @property
    def archive(self) -> Archive:
        """The whole commit as a zip archive."""
        return Archive(f"{self.url}/archive/{self.commit}.zip", self.megabytes)


class DatabaseSpec(NamedTuple):
    """A dataset that the papers use."""

    title: str
    directories: tuple[str, ...]  #: Subdirectories of the data directory, in order of preference.
    archives: tuple[Archive, ...]  #: The official downloads.
    pinned: PinnedCommit
    class_count: int
    images_per_class: int
    train_sizes: tuple[int, ...] = ()  #: Guo et al.'s values of L.
    dictionary_images: int = 0  #: The images per class from which Guo et al. learn textons.
    textons_per_class: int = 0  #: The size of their dictionary, per class.


#: Class names, by the CUReT sample number that begins each file name.
KTH_TIPS_CLASSES = {
    "06": "sandpaper",
    "15": "aluminium_foil",
    "20": "styrofoam",
    "21": "sponge",
    "42": "corduroy",
    "44": "linen",
    "46": "cotton",
    "48": "brown_bread",
    "55": "orange_peel",
    "60": "cracker",
}
#: T01 to T25.
UIUC_CLASSES = (  # noqa: SIM905
    "bark1 bark2 bark3 wood1 wood2 wood3 water granite marble floor1 floor2 pebbles wall brick1 "
    "brick2 glass1 glass2 carpet1 carpet2 upholstery wallpaper fur knit corduroy plaid"
).split()

_UIUC_URL = (
    "https://web.archive.org/web/20070829035029/"
    "http://www-cvr.ai.uiuc.edu/ponce_grp/data/texture_database/"
)
_OUTEX_COMMIT = PinnedCommit(
    "https://github.com/mayankmtg/Texturoid_texture_classifier",
    "aae3e1c7a1976c00c89b3166abfa272c192faac2",
    370,
)

DATABASES = {
    "kth_tips": DatabaseSpec(
        "KTH-TIPS",
        directories=("KTH_TIPS",),
        archives=(
            Archive(
                "https://www.csc.kth.se/cvap/databases/kth-tips/kth_tips_grey_200x200.tar",
                22,
                "md5:3aab2bffd539865b237cb3a63dffb14a",
            ),
        ),
        pinned=PinnedCommit(
            "https://github.com/LeoHaoVIP/Texture-Classification-Based-on-Filter-Banks",
            "b0d511c64d4777e10c3ec63d36a3671d7f1c7a45",
            36,
        ),
        class_count=10,
        images_per_class=81,
        train_sizes=(40, 20, 10, 5),
        dictionary_images=20,
        textons_per_class=250,
    ),
    "curet": DatabaseSpec(
        "CUReT",
        directories=("curetgrey", "curetcol"),
        archives=(
            Archive(
                "https://www.robots.ox.ac.uk/~vgg/research/texclass/data/curetgrey.zip",
                160,
                "sha1:36efb9be053917b88186e2ce1f07c0e8bf0e36eb",
            ),
        ),
        pinned=PinnedCommit(
            "https://github.com/andreydung/metriclearning",
            "8bb10208b360bfbf5ef46488e793de75edf181cd",
            430,
        ),
        class_count=61,
        images_per_class=92,
        train_sizes=(46, 23, 12, 6),
        dictionary_images=23,
        textons_per_class=40,
    ),
    "uiuc": DatabaseSpec(
        "UIUC",
        directories=("uiuc",),
        archives=(
            Archive(f"{_UIUC_URL}T01-T05.zip", 45, "md5:e622e4708e336d51b3bbd45503618af1"),
            Archive(f"{_UIUC_URL}T06-T10.zip", 45, "md5:50ab35564058d3f1d05e6f5d767db5df"),
            Archive(f"{_UIUC_URL}T11-T15.zip", 45, "md5:d1c7584aeb0ab1e41c7157c60e84c3ad"),
            Archive(f"{_UIUC_URL}T16-T20.zip", 45, "md5:d527ba7d820e1eeaef49f9c07b82aa34"),
            Archive(f"{_UIUC_URL}T21-T25.zip", 45, "md5:74a29af10123f2be70ea481e5af3ec36"),
        ),
        pinned=PinnedCommit(
            "https://github.com/santiag0m/IBIO4680", "6b59609f25ede55e54f141705b6818d7f2add413", 490
        ),
        class_count=25,
        images_per_class=40,
        train_sizes=(20, 15, 10, 5),
        dictionary_images=10,
        textons_per_class=100,
    ),
    "outex": DatabaseSpec(
        "Outex",
        directories=("Outex_TC_00000", "Outex_TC_00010"),
        archives=(
            Archive("http://www.outex.oulu.fi/db/classification/tmp/Outex_TC_00000.tar.gz", 8),
        ),
        pinned=_OUTEX_COMMIT,
        class_count=24,
        images_per_class=20,
    ),
    "outex_rotated": DatabaseSpec(
        "Outex TC_00010",
        directories=("Outex_TC_00010",),
        archives=(Archive("http://lagis-vi.univ-lille1.fr/datasets/Outex_TC_00010-r.tar.gz", 70),),
        pinned=_OUTEX_COMMIT,
        class_count=24,
        images_per_class=180,
    ),
    "scenes": DatabaseSpec(
        "Natural scenes",
        directories=("MSRC_ObjCategImageDatabase_v2",),
        archives=(
            Archive(
                "http://download.microsoft.com/download/3/3/9/339D8A24-47D7-412F-A1E8-1A415BC48A15/"
                "msrc_objcategimagedatabase_v2.zip",
                120,
            ),
        ),
        pinned=PinnedCommit(
            "https://github.com/aiyounkhan/msrc-visual-search",
            "423f4559ab5c3173bb6c4a85a9fc2b053054aca2",
            230,
        ),
        class_count=5,
        images_per_class=0,
    ),
}
