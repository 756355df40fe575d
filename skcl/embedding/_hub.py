"""Which commit of a Hugging Face repository to load, found without a long wait."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Pin:
    """A commit, and whether only the local cache can provide it."""

    commit: str | None = None
    offline: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """The arguments by which Hugging Face's libraries load from this commit."""
        return {"revision": self.commit or "main", "local_files_only": self.offline}


_PINS: dict[tuple[str, str | None], Pin] = {}


def _look_up(repository: str, filenames: Sequence[str], revision: str | None) -> Pin:
    import huggingface_hub as hub
    from huggingface_hub.errors import HfHubHTTPError

    filename = filenames[0]
    try:
        # One short request first, because a download tries again for most of a minute.
        url = hub.hf_hub_url(repository, filename, revision=revision)
        hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
    except Exception as error:  # the client's own kinds differ between its releases
        for name in filenames:
            cached = hub.try_to_load_from_cache(repository, name, revision=revision)
            if isinstance(cached, str):
                return Pin(Path(cached).parent.name, offline=True)
        status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
        if status in (401, 403, 404):  # the library that loads the model will say what is missing
            return Pin(revision)
        raise OSError(f"it is not in the cache, and the hub cannot be reached ({error})") from error
    # Downloading also notes the branch's commit in the cache, for a later run without a network.
    return Pin(Path(hub.hf_hub_download(repository, filename, revision=revision)).parent.name)


def pin(repository: str, filenames: Sequence[str], revision: str | None) -> Pin:
    """Return the commit of `revision`, which has one of `filenames`. The process keeps to it."""
    if (repository, revision) not in _PINS:
        pinned = _look_up(repository, filenames, revision)
        if pinned.commit is None:
            return pinned
        _PINS[repository, revision] = _PINS[repository, pinned.commit] = pinned
    return _PINS[repository, revision]


def pinned_revision(repository: str | None, revision: str | None) -> str | None:
    """Return the commit that `pin` found, or else `revision`, without using the network."""
    return _PINS.get((str(repository), revision), Pin(revision)).commit
