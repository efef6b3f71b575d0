"""Where things are kept. `ASD_EDGE_HOME` moves them all."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    """The user's work and the default bundle."""
    home = os.environ.get("ASD_EDGE_HOME")
    return Path(home).expanduser() if home else platformdirs.user_data_path("asd-edge")


def cache_folder() -> Path:
    """Files that are made again when missing."""
    return data_folder() / "cache" if os.environ.get("ASD_EDGE_HOME") else platformdirs.user_cache_path("asd-edge")


def default_library() -> Path:
    """The class library that the commands use unless given `--classes`."""
    return data_folder() / "classes.db"
