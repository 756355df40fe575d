"""Keeping a model on the encoder that it learned with."""

from skcl.embedding import Embedder, Fingerprint, encoder_of, shortcut_of


def require_same_encoder(known: Fingerprint, embedder: Embedder) -> None:
    """Refuse another encoder than the `known` one. The weights are loaded only if they must be."""
    known.check_reading(embedder)
    shortcut = shortcut_of(embedder)
    if shortcut is None or shortcut.identity != known.identity:
        known.check(encoder_of(embedder), embedder, embedder)


def completed_fingerprint(known: Fingerprint | None, embedder: Embedder) -> Fingerprint:
    """Return the `known` fingerprint, or take the embedder's if none is known in full."""
    if known is not None:
        if known.probes is not None:
            return known
        require_same_encoder(known, embedder)
    return Fingerprint.of(encoder_of(embedder), embedder)
