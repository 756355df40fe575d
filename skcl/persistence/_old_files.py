"""Files of format versions 1 and 2: safetensors, with the description in the header."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from skcl.persistence._files import ModelFile, checksum

_CHECKED_ENTRIES = ("version", "model", "summary", "arrays")


class OldFile(ModelFile):
    errors = (SafetensorError, *ModelFile.errors)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.size = path.stat().st_size
        with self._reading():
            # Not mapped: reading a mapped file that has been cut short kills the process.
            self._file = safe_open(path, framework="np", backend="pread")
            self.header = self._file.metadata() or {}
            is_ours = self.header.get("format") == "skcl"
            self.version = self._checked_version(is_ours, self.header.get("version", ""), (1, 2))
            if self.version == 2:
                text = "".join(f"{self.header[key]}\n" for key in _CHECKED_ENTRIES)
                self._require_whole(self.header["sha256"] == checksum(text, {}))
                self._checksums = json.loads(self.header["arrays"])

    def _names(self) -> Iterable[str]:
        return self._checksums

    def _read(self, name: str) -> np.ndarray:
        with self._reading():
            array = self._file.get_tensor(name)
            self._require_whole(self._checksums[name] == checksum("", {name: array}))
        return array

    def read_whole_if_due(self) -> None:
        if self.version == 2:
            super().read_whole_if_due()
            return
        with self._reading():  # version 1 has one checksum for everything
            self._arrays = {name: self._file.get_tensor(name) for name in self._file.keys()}  # noqa: SIM118
            expected = checksum(f"1\n{self.header['model']}\n", self._arrays)
            self._require_whole(self.header["sha256"] == expected)
        self.close()

    def close(self) -> None:
        del self._file
