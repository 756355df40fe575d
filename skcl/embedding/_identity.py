"""Whether an encoder is the one that a model was made with."""

from dataclasses import astuple, dataclass

import numpy as np

from skcl._core import Reader, Record, Writer, require
from skcl._images import Reading
from skcl.embedding._encoder import Encoder
from skcl.embedding._format_1 import former_identities

_TOLERANCE = 0.01  # relative distance; another resampling moves the probes' features by 1e-3

OTHER_ENCODER = (
    "The model was made with another encoder than {!r}: the weights or the preprocessing differ. "
    "Use the original encoder, or start a new model."
)
_NO_PROBES = (
    " This model knows its encoder only by a hash, which an upgrade of a library can change. If "
    "the encoder is the same, install the versions of transformers or open_clip that made the "
    "model, and learn one new image. The model then records the encoder's output, which outlasts "
    "upgrades."
)


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """An encoder's hash, which is quick to compare, and its output, which outlasts upgrades."""

    identity: str
    probes: np.ndarray | None  # (3, n_features), or None if only the hash is known
    reading: Reading  # of the files, before they reach the encoder

    @classmethod
    def of(cls, encoder: Encoder, embedder: object) -> "Fingerprint":
        return cls(encoder.identity, encoder.probes, Reading.of(embedder))

    def agrees_with(self, other: "Fingerprint") -> bool:
        """Say whether two encoders give the same features."""
        if self.reading != other.reading:
            return False
        if self.identity == other.identity:
            return True
        ours = self.probes
        theirs = other.probes
        if ours is None or theirs is None or ours.shape != theirs.shape:
            return False
        distances = np.linalg.norm(ours - theirs, axis=1)
        return all(distances <= _TOLERANCE * np.linalg.norm(ours, axis=1))

    def check_reading(self, embedder: object) -> None:
        if Reading.of(embedder) != self.reading:
            raise ValueError(
                f"The model learned with bands={self.reading.bands} and value_range="
                f"{self.reading.value_range!r}. Set those back, or change them with refit."
            )

    def check(self, encoder: Encoder, embedder: object, name: object) -> None:
        """Refuse the `encoder` of an `embedder`, as `name`, unless it is this one."""
        self.check_reading(embedder)
        if self.identity == encoder.identity:  # which spares running it on the probe images
            return
        if self.probes is None:
            if self.identity not in former_identities(encoder):
                raise ValueError(OTHER_ENCODER.format(name) + _NO_PROBES)
        elif not self.agrees_with(Fingerprint.of(encoder, embedder)):
            raise ValueError(OTHER_ENCODER.format(name))

    def to_record(self, out: Writer) -> Record:
        probes = None if self.probes is None else out.array(self.probes)
        return {"identity": self.identity, "probes": probes, "reading": astuple(self.reading)}

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> "Fingerprint":
        require(isinstance(record["identity"], str), "an encoder has no identity")
        name = record["probes"]
        probes = None if name is None else file.tensor(name, "float32", [3, None]).numpy()
        return cls(record["identity"], probes, Reading.checked(*record["reading"]))
