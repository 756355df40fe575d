"""What the embedders of Hugging Face's transformers share: finding and loading a checkpoint."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor, nn

from skcl._core import FilePath
from skcl.embedding._encoder import Encoder, first_line
from skcl.embedding._hub import Pin, pin, pinned_revision

_NETWORK_SETTINGS = ("model_type", "hidden_act", "layer_norm_eps", "num_attention_heads")
# Each preprocessing switch, with the settings that matter only while it is on.
_PREPROCESSING_SETTINGS = {
    "do_resize": ("size", "resample", "crop_pct"),
    "do_center_crop": ("crop_size",),
    "do_rescale": ("rescale_factor",),
    "do_normalize": ("image_mean", "image_std"),
    "data_config": ("data_config", "architecture"),
}


def definite_source(model: FilePath, revision: str | None) -> dict[str, str | None]:
    """Return the parameters that name a folder or a hub repository definitely."""
    name = os.path.expanduser(model)
    if os.path.isdir(name):
        return {"model": os.path.abspath(name), "revision": None}
    return {"model": name, "revision": pinned_revision(name, revision)}


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Explain a failure, and hide the report on weights: those that matter are refused later."""
    from transformers import logging as library

    verbosity = library.get_verbosity()
    bars = library.is_progress_bar_enabled()
    library.set_verbosity(logging.ERROR)
    library.disable_progress_bar()
    try:
        yield
    except Exception as error:
        raise OSError(
            f"Cannot load the encoder {name!r}: {first_line(error)}. To work offline, give the "
            "path of a local folder with config.json, preprocessor_config.json and the weights."
        ) from error
    finally:
        library.set_verbosity(verbosity)
        if bars:
            library.enable_progress_bar()


@dataclass(frozen=True)
class Checkpoint:
    """A local folder, or one commit of a repository."""

    name: str
    pin: Pin

    @classmethod
    def find(cls, model: FilePath, revision: str | None) -> "Checkpoint":
        name = str(definite_source(model, revision)["model"])
        if os.path.isdir(name):
            return cls(name, Pin())
        with _loading(name):
            return cls(name, pin(name, ["config.json"], revision))

    def load(self, kind: str, **options: object) -> Any:
        """Call ``from_pretrained`` on the class of transformers that `kind` names."""
        import transformers

        with _loading(self.name):
            loader = getattr(transformers, kind).from_pretrained
            return loader(self.name, trust_remote_code=False, **self.pin.options, **options)

    def model(self) -> Any:
        """Load the network, without ViT's extra layer on the class token."""
        model, report = self.load("AutoModel", output_loading_info=True, dtype="float32")
        missing = set(report["missing_keys"])
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None
            missing = {key for key in missing if not key.startswith("pooler.")}
        if missing:
            raise OSError(
                f"The encoder {self.name!r} lacks {len(missing)} of its weights, such as "
                f"{min(missing)}. Give a local folder or a name with the whole model."
            )
        return model

    def folder(self) -> Path:
        """Return where the files are, once they have been loaded."""
        from huggingface_hub import try_to_load_from_cache

        if os.path.isdir(self.name):
            return Path(self.name)
        config = try_to_load_from_cache(self.name, "config.json", revision=self.pin.commit)
        return Path(str(config)).parent

    def encoder(self, model: Any, network: nn.Module) -> Encoder:
        """Return the encoder that runs `network`, which is the image tower of `model`."""
        processor = self.load("AutoImageProcessor")
        inputs = processor(images=Image.new("RGB", (64, 48)), return_tensors="pt")
        if "spatial_shapes" in inputs or inputs["pixel_values"][0].ndim != 3:
            raise ValueError(
                f"The encoder {self.name!r} takes images as patches of varying number, as "
                "NaFlex does. Use a model of fixed resolution, such as siglip2."
            )
        two_towers = hasattr(model, "text_model")
        config = (model.vision_model if two_towers else model).config
        settings = {key: getattr(config, key, None) for key in _NETWORK_SETTINGS}
        steps = processor.to_dict()
        for switch, keys in _PREPROCESSING_SETTINGS.items():
            settings |= {key: steps.get(key) for key in keys if steps.get(switch)}
        preprocess = partial(_preprocess, processor)
        return Encoder(
            network, preprocess, settings, "transformers", two_towers, folder=self.folder()
        )


def _preprocess(processor: Any, image: Image.Image) -> Tensor:
    return processor(images=image, return_tensors="pt")["pixel_values"][0]
