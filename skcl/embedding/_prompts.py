"""The prompts that a model remembers, so that a later class is worded like the earlier ones."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from skcl._core import Label, Reader, Record, Writer
from skcl.embedding._text import DEFAULT_TEMPLATES, TextEmbedder, check_templates, filled, text_of

Texts = tuple[str, ...]

_GENERAL_TEMPLATES = ("{}", "an image of {}", "a photo of a {}.")


@dataclass(frozen=True)
class Prompts:
    """Templates, and what is known of each label."""

    templates: Texts = DEFAULT_TEMPLATES  # for labels whose domain has none
    by_domain: Mapping[str, Texts] = field(default_factory=dict)
    descriptions: Mapping[Label, Texts] = field(default_factory=dict)
    domains: Mapping[Label, Texts] = field(default_factory=dict)
    ensemble: bool = False  # give general templates half of the weight

    def updated(self, **news: Mapping[Label, Texts] | Mapping[str, Texts]) -> "Prompts":
        """Add to `by_domain`, `descriptions` or `domains`, replacing what a key had."""
        merged: Record = {name: {**getattr(self, name), **new} for name, new in news.items()}
        return replace(self, **merged)

    def seen_in(self, pairs: Iterable[tuple[Label, str]]) -> "Prompts":
        """Note the domains in which labels occur."""
        domains = dict(self.domains)
        for label, domain in dict.fromkeys(pairs):
            domains[label] = tuple(sorted({*domains.get(label, ()), domain}))
        return replace(self, domains=domains)

    def renamed(self, names: Mapping[Label, Label]) -> "Prompts":
        """Follow a change of labels. A label that is joined to another takes that one's words."""

        def moved(known: Mapping[Label, Texts]) -> dict[Label, Texts]:
            staying = {label: texts for label, texts in known.items() if label not in names}
            return {names[label]: known[label] for label in names if label in known} | staying

        return replace(self, descriptions=moved(self.descriptions), domains=moved(self.domains))

    def texts(self, label: Label) -> Texts:
        """Return the words that stand for `label` in a template."""
        return self.descriptions.get(label, (text_of(label),))

    def of(self, label: Label) -> list[str]:
        """Return the prompts whose mean is the embedding of `label`. Repeats give weight."""
        by_domain = (self.by_domain.get(name, ()) for name in self.domains.get(label, ()))
        templates = tuple(dict.fromkeys(chain(*by_domain))) or self.templates
        if self.ensemble:
            templates = templates * len(_GENERAL_TEMPLATES) + _GENERAL_TEMPLATES * len(templates)
        return filled(templates, self.texts(label))

    def embed(self, embedder: TextEmbedder, labels: Iterable[Label]) -> dict[Label, np.ndarray]:
        """Return the class embeddings of `labels`."""
        return embedder.embed_classes({label: self.of(label) for label in labels}, "{}")

    def to_record(self, out: Writer) -> Record:
        return {
            "templates": list(self.templates),
            "by_domain": dict(self.by_domain),
            "descriptions": out.table(list(self.descriptions.items())),
            "domains": out.table(list(self.domains.items())),
            "ensemble": self.ensemble,
        }

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> "Prompts":
        descriptions, domains = (
            {label: tuple(map(str, texts)) for label, texts in file.table(record[name])}
            for name in ("descriptions", "domains")
        )
        by_domain = {name: check_templates(own) for name, own in record["by_domain"].items()}
        templates = check_templates(record["templates"])
        return cls(templates, by_domain, descriptions, domains, bool(record["ensemble"]))
