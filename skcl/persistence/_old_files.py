"""Files of format versions 1 and 2: safetensors, with the description in the header."""

import json
import os
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from skcl.persistence import _files
from skcl.persistence._files import ModelFile, checksum

_CHECKED_ENTRIES = ("version", "model", "summary", "arrays")


class OldFile(ModelFile):
    errors = (SafetensorError, *ModelFile.errors)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._reading():
            # Not mapped: reading a mapped file that has been cut short kills the process.
            self._file = safe_open(path, framework="np", backend="pread")
            self.header = self._file.metadata() or {}
        ours, version = self.header.get("format") == "skcl", self.header.get("version", "")
        self.version = self._checked_version(ours, version, (1, 2))
        self.arrays: dict[str, np.ndarray] = {}  # all of them, once the file is closed
        if self.version > 1:
            text = "".join(f"{self.header.get(key)}\n" for key in _CHECKED_ENTRIES)
            self._require_whole(self.header.get("sha256") == checksum(text, {}))
            with self._reading():
                self._checksums = dict(json.loads(self.header["arrays"]))

    def _read(self, name: str) -> np.ndarray:
        with self._reading():
            return self._file.get_tensor(name)

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.arrays or not hasattr(self, "_file"):
            return self.arrays[name]
        array = self._read(name)
        self._require_whole(self._checksums.get(name) == checksum("", {name: array}))
        return array

    def read_whole_if_due(self) -> None:
        if self.version == 1:  # it has one checksum for everything
            self.arrays = {name: self._read(name) for name in self._file.keys()}  # noqa: SIM118
            text = f"1\n{self.header.get('model', '')}\n"
            self._require_whole(self.header.get("sha256") == checksum(text, self.arrays))
        # Windows cannot replace a file that is open.
        elif os.name == "nt" or self.path.stat().st_size <= _files.READ_WHOLE:
            self.arrays = {name: self[name] for name in self._checksums}
        else:
            return
        del self._file
