"""Saving a model as one versioned, checksummed file that holds no code."""

from skcl.persistence._api import (
    editing,
    is_compact,
    load,
    note_cache,
    read_summary,
    save,
    version_of,
)
from skcl.persistence._atomic import locked, replace_file, writing
from skcl.persistence._database import has_replaced_file_open
from skcl.persistence._files import ModelFileError, stamp_of
from skcl.persistence._for_answers import load_for_answers

__all__ = ["ModelFileError", "editing", "load", "read_summary", "save"]
