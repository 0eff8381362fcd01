"""Tests, doctests and notebooks never touch the user's own caches or databases."""

import os
from pathlib import Path

os.environ.setdefault("TEXTONLIB_CACHE", str(Path(__file__).parent / ".test_cache"))
os.environ["TEXTONLIB_DATA"] = str(Path(__file__).parent / ".test_cache" / "no-data")
