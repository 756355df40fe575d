"""Finding and loading an open_clip model and its tokenizer, from a tag, a file or the hub."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skcl._core import Record
from skcl.embedding._encoder import first_line
from skcl.embedding._hub import Pin, pin
from skcl.runtime import files_in

LOCAL_DIR, HUB = SCHEMES = ("local-dir:", "hf-hub:")
CONFIG = "open_clip_config.json"
_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")


def _tag_config(name: str, tag: str | None) -> Record:
    import open_clip

    return open_clip.get_pretrained_cfg(name.replace("/", "-"), tag) if tag else {}


def _options(config: Record) -> Record:
    """Return open_clip's arguments for the activation and the preprocessing of a tag."""
    steps = ("mean", "std", "interpolation", "resize_mode")
    options = {f"image_{key}": config[key] for key in steps if config.get(key) is not None}
    # open_clip only warns when weights that were trained with QuickGELU get plain GELU.
    return options | {"force_quick_gelu": config.get("quick_gelu", False)}


def _file_config(name: str, file: str, trained_as: str | None) -> Record:
    """Return how a checkpoint file was trained, which the file itself does not say."""
    import open_clip

    tags = open_clip.list_pretrained_tags_by_model(name)
    choices = [*tags, "defaults"]
    beside = Path(file).with_name(CONFIG)
    if trained_as in choices:
        return _tag_config(name, trained_as)
    if trained_as is None and beside.is_file():
        config = json.loads(beside.read_bytes())
        quick_gelu = config.get("model_cfg", {}).get("quick_gelu", False)
        return config.get("preprocess_cfg", {}) | {"quick_gelu": quick_gelu}
    known = [_tag_config(name, tag) for tag in tags] or [{}]
    if trained_as is None and all(_options(config) == _options(known[0]) for config in known):
        return known[0]
    raise ValueError(
        f"{file} does not say which activation and preprocessing it was trained with. Give "
        f"trained_as (--encoder clip:{name}/FILE@TAG): one of {', '.join(choices)}."
    )


@dataclass(frozen=True)
class Weights:
    """An architecture and its weights, in any of the ways that open_clip takes them."""

    name: str
    pretrained: str | None
    trained_as: str | None
    revision: str | None

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            called = self.name if self.pretrained is None else f"{self.name}/{self.pretrained}"
            raise OSError(
                f"Cannot load the weights of the CLIP model {called!r}: {first_line(error)}. To "
                f"work offline, put {CONFIG} and the weights in a folder and give "
                "model='local-dir:PATH' (--encoder clip:local-dir:PATH)."
            ) from error

    def local_files(self) -> list[Path]:
        """Return the files that decide the model, or none if it is a download."""
        if self.name.startswith(LOCAL_DIR):
            return files_in(self.name.removeprefix(LOCAL_DIR))
        file = Path(self.pretrained or "")
        return [file, file.with_name(CONFIG)] if os.path.isfile(file) else []

    def repository(self) -> str | None:
        """Return the hub repository that has the weights and their configuration, if any."""
        if self.name.startswith(HUB):
            return self.name.removeprefix(HUB)
        place = _tag_config(self.name, self.pretrained).get("hf_hub", "")
        return place.removesuffix("/") if place.endswith("/") else None

    def _pin(self) -> Pin:
        """Return the commit of the weights. It is None unless they are on the hub."""
        repository = self.repository()
        filenames = [CONFIG] if self.name.startswith(HUB) else _WEIGHTS
        return Pin() if repository is None else pin(repository, filenames, self.revision)

    def _download(self, filename: str) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(str(self.repository()), filename, **self._pin().options))

    def _file(self) -> Path:
        try:
            return self._download(_WEIGHTS[0])
        except Exception:  # a missing file is one of several kinds of error
            return self._download(_WEIGHTS[1])

    def load(self) -> tuple[Any, Any]:
        """Return the whole model and its preprocessing."""
        import open_clip

        name = self.name
        pretrained = self.pretrained
        config = _tag_config(name, pretrained)
        if not config and pretrained and self.local_files():
            config = _file_config(name, pretrained, self.trained_as)
        with self._loading():
            if self._pin().commit:
                file = self._file()
                if name.startswith(HUB):  # its configuration lies beside the file
                    name = f"{LOCAL_DIR}{file.parent}"
                else:
                    pretrained = str(file)
            # Unlike create_model, this refuses to return random weights.
            return open_clip.create_model_from_pretrained(name, pretrained, **_options(config))

    def _folder_with_tokenizer(self) -> Path | None:
        """Download the commit's tokenizer, unless it uses that of another repository."""
        import transformers
        from huggingface_hub.errors import EntryNotFoundError

        config = self._download(CONFIG)
        text = json.loads(config.read_bytes())["model_cfg"].get("text_cfg", {})
        for key in ("tiktoken_bpe_path", "tiktoken_config_path"):
            if text.get(key):
                self._download(text[key])
        if text.get("hf_tokenizer_name"):
            try:
                self._download("tokenizer_config.json")
            except EntryNotFoundError:
                return None
            if not self._pin().offline:  # the library knows which other files it needs
                transformers.AutoTokenizer.from_pretrained(self.repository(), **self._pin().options)
        return config.parent

    def tokenizer(self) -> Any:
        """Return that of the weights' own commit. By itself, open_clip would take the newest."""
        import open_clip

        with self._loading():
            if not self._pin().commit:
                return open_clip.get_tokenizer(self.name)
            if self.name.startswith(HUB):
                folder = self._folder_with_tokenizer()
                return open_clip.get_tokenizer(f"{LOCAL_DIR}{folder}" if folder else self.name)
            text = open_clip.get_model_config(self.name.replace("/", "-")).get("text_cfg", {})
            own = text.get("hf_tokenizer_name") == self.repository()
            return open_clip.get_tokenizer(self.name, **(self._pin().options if own else {}))
