"""Embedding class names, for every model that has a text tower."""

import warnings
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeGuard

import numpy as np
import torch
from torch import Tensor

from skcl._compute import resolve_device, running_exactly
from skcl._core import ByLabel, Label, check_labels, progress_bar, some_of, to_numpy, unit_rows
from skcl.embedding._base import Embedder
from skcl.embedding._encoder import building_network

DEFAULT_TEMPLATES = ("a photo of a {}.",)
_PROMPTS_AT_ONCE = 64


@dataclass(frozen=True)
class TextTower:
    tokenize: Callable[[list[str]], Tensor]  # to rows of one length
    encode: Callable[[Tensor], Tensor]


def check_templates(templates: str | Iterable[str]) -> tuple[str, ...]:
    """Return one or more templates, each with a place for the class's text."""
    templates = (templates,) if isinstance(templates, str) else tuple(templates)
    if not templates or not all(isinstance(each, str) and "{}" in each for each in templates):
        raise ValueError(f"Each template must contain {{}}; got {list(templates)!r}.")
    return templates


def filled(templates: Sequence[str], texts: Iterable[str]) -> list[str]:
    """Return a prompt for each text in each template."""
    return [template.replace("{}", text) for text in texts for template in templates]


def text_of(label: Label) -> str:
    """Return the words for a label that has no description."""
    return str(label).replace("_", " ")


def _descriptions(label: Label, given: str | Sequence[str]) -> list[str]:
    texts = [str(text) for text in np.atleast_1d(given)]
    if not texts:
        raise ValueError(f"The label {label!r} has an empty list of descriptions.")
    return texts


class TextEmbedder(Embedder):
    """An embedder whose model also embeds text."""

    @abstractmethod
    def _text_tower(self, device: torch.device) -> TextTower:
        """Load the text tower. It is often the larger one, so nothing keeps it."""

    def embed_classes(
        self,
        names: Iterable[Label] | ByLabel[str | Sequence[str]],
        templates: str | Sequence[str] = DEFAULT_TEMPLATES,
    ) -> dict[Any, np.ndarray]:
        """Embed class names, for :class:`skcl.RAILFusion`.

        The text tower is loaded for each call and then released, so give all names at once.

        Parameters
        ----------
        names : iterable of labels, or mapping of label to text or to a list of texts
            A label's text is the label with underscores as spaces, unless a mapping gives it.
        templates : str or sequence of str, default=("a photo of a {}.",)
            Prompts with ``{}`` in place of the text. The embeddings of a label's prompts, one for
            each text and template, are averaged.

        Returns
        -------
        class_embeddings : dict of label to ndarray of shape (n_features,)
            Unit vectors. Labels whose prompts tokenise alike are all kept, with a warning.
        """
        templates = check_templates(templates)
        if isinstance(names, Mapping):
            labels = check_labels(list(names), "names").tolist()
            texts = list(map(_descriptions, labels, names.values()))
        else:
            labels = check_labels(names, "names").tolist()
            texts = [[text_of(label)] for label in labels]
        prompts = {label: filled(templates, own) for label, own in zip(labels, texts, strict=True)}
        if not prompts:
            return {}

        row_of = {prompt: row for row, prompt in enumerate(dict.fromkeys(chain(*prompts.values())))}
        tokens, vectors = self._embed_prompts(list(row_of))
        embeddings = {}
        labels_by_tokens = defaultdict(list)
        for label, own in prompts.items():
            rows = [row_of[prompt] for prompt in own]
            embeddings[label] = to_numpy(unit_rows(vectors[rows].mean(0)))
            labels_by_tokens[tokens[rows].tobytes()].append(label)
        clashes = [alike for alike in labels_by_tokens.values() if len(alike) > 1]
        if clashes:
            warnings.warn(
                f"These labels have the same prompt after tokenising: {some_of(clashes)}. "
                "Zero-shot cannot tell them apart; pass a mapping of label to text that does.",
                stacklevel=2,
            )
        return embeddings

    def _embed_prompts(self, prompts: list[str]) -> tuple[np.ndarray, Tensor]:
        """Return the tokens and the unit vector of each prompt."""
        device = resolve_device(self.device)
        with building_network():
            tower = self._text_tower(device)
        tokens = tower.tokenize([prompt.encode(errors="replace").decode() for prompt in prompts])
        vectors = []
        with progress_bar(self.progress, "Embedding classes", len(prompts), "prompt") as bar:
            for batch in tokens.split(_PROMPTS_AT_ONCE):
                with running_exactly(device):
                    vectors.append(unit_rows(tower.encode(batch.to(device))).cpu())
                bar.update(len(batch))
        return to_numpy(tokens), torch.cat(vectors)


def embeds_classes(embedder: object) -> TypeGuard[TextEmbedder]:
    """Say whether `embedder` can give fusion its vocabulary."""
    return hasattr(embedder, "embed_classes")
