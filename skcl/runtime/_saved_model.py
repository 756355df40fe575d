"""A saved model of images, which answers from its file's arrays and a converted encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skcl._core import FilePath, Reader, Record, as_float64, progress_bar, spans, unit_rows
from skcl._images import Picture, Reading
from skcl._store import Store
from skcl.runtime._answerer import Answerer, Embedded
from skcl.runtime._cache import EmbeddingCache, keeping_out
from skcl.runtime._known_rows import KnownRows, LeftOutFit
from skcl.runtime._patches import IMAGES_USED, PatchJudge
from skcl.runtime._provenance import Provenance
from skcl.runtime._rules import Rules, TagRules, Verdicts
from skcl.runtime._saved_heads import SavedHead, read_head
from skcl.runtime._shortcut import FEW_IMAGES, Shortcut, name_in_a_model

_USUAL_WAYS = (["auto", "auto", None], ["auto", "exact", None])  # backend, precision and n_jobs
_ROWS_AT_ONCE = 512
_ROUNDING = 1e-9  # of a sum of weights


def _as_classifier(record: Record) -> Record | None:
    """Return what an `ImageClassifier` or a pipeline has of the state of the first."""
    if record["kind"] == "ImageClassifier":
        return record["state"]
    if record["kind"] != "IncrementalPipeline" or record["state"] is None:
        return None
    steps = [step for _, step in record["params"]["steps"]["steps"]]
    return {"steps": steps, "encoder": next(iter(record["state"]["encoders"] or ()), None)}


@dataclass(eq=False)
class SavedModel(Answerer):
    record: Record
    state: Record
    file: Reader
    shortcut: Shortcut
    head: SavedHead
    fit_many: Callable[[Store], LeftOutFit]  # as `KnownRows` takes it
    cache_dir: FilePath | None = None

    @classmethod
    def read(
        cls, record: Record, file: Reader, unknown: bool, fit_many: Callable[[Store], LeftOutFit]
    ) -> "SavedModel | None":
        """Return None unless it is a converted encoder and a RAIL classifier, and nothing else.

        With `unknown` it must also be able to give the familiarity.
        """
        state = _as_classifier(record)
        if state is None or state["encoder"] is None or len(state["steps"]) != 2:
            return None
        embedder, head_record = state["steps"]
        how = [embedder["params"][name] for name in ("backend", "precision", "n_jobs")]
        if how not in _USUAL_WAYS or not isinstance(head_record, dict):
            return None
        if state.get("patches") and "patch_judge" not in record:
            return None
        judge = record.get("patch_judge")
        with_patches = judge is not None and (unknown or judge["is_only_class"])
        name = name_in_a_model(state["encoder"]["identity"], embedder["params"], with_patches)
        shortcut = Shortcut.find(name)
        head = None if shortcut is None else read_head(head_record, file)
        if shortcut is None or head is None:
            return None
        model = cls(record, state, file, shortcut, head, fit_many, embedder["params"]["cache_dir"])
        return None if unknown and model.known_rows() is None else model

    def __post_init__(self) -> None:
        self.classes = self.head.classes
        self.reading = Reading.checked(*self.state["encoder"]["reading"])

    def _cache(self, rounded_by: str | None) -> EmbeddingCache | None:
        if self.cache_dir is None:
            return None
        adapted, provenance = self.state.get("adaptation"), None
        if adapted is not None:
            provenance = Provenance(
                adapted["name"], frozenset(self.file.table(adapted["trained_on"]))
            )
        return EmbeddingCache(
            self.cache_dir, self.shortcut.cache_key, self.reading, rounded_by, provenance
        )

    def embedded(self, pictures: Sequence[Picture], with_patches: bool) -> Embedded:
        batches, params = [], self.state["steps"][0]["params"]
        are_many = len(pictures) > FEW_IMAGES
        may_round = params["precision"] == "auto" and are_many and not with_patches
        may_cache_forgotten = self.cache_dir is not None and "forgotten" in self.state
        forgotten = self.file.table(self.state["forgotten"]) if may_cache_forgotten else ()
        with (
            keeping_out(self.cache_dir, set(forgotten), pictures),
            progress_bar(params["progress"], "Embedding", len(pictures), "image") as bar,
        ):
            for features in self.shortcut.batches(pictures, self.reading, self._cache, may_round):
                batches.append(features)
                bar.update(len(features))
        output = np.concatenate(batches)
        return Embedded.split(pictures, output, self.head.n_features or output.shape[1])

    def rules(self) -> Rules:
        return self.head.rules

    def verdicts(self, features: np.ndarray) -> Verdicts:
        rows = (as_float64(features[span]) for span in spans(len(features), _ROWS_AT_ONCE))
        chunks = [self.head.rules.verdicts(self.head.scored(x), x) for x in rows]
        probabilities, columns, sure = zip(*chunks, strict=True)
        if not all(np.isfinite(some).all() for some in probabilities):
            raise ValueError("The encoder's features are not finite, or too large for this model.")
        is_sure = None if self.head.rules.promise is None else np.concatenate(sure)
        return Verdicts(np.concatenate(probabilities), np.concatenate(columns), is_sure)

    def known_rows(self) -> KnownRows | None:
        """A head that has learned more weight than it lists has let some rows go."""
        head, has_tags = self.head, isinstance(self.head.rules, TagRules)
        listed = sum(head.rows.kept.column("weight")) * (1 + _ROUNDING)
        if not listed or head.rows.dropped.blocks or (listed < head.counts.sum() and not has_tags):
            return None
        return KnownRows.of(head.rows, head.n_features, head.scaling, has_tags, self.fit_many)

    @cached_property
    def _patch_judge(self) -> PatchJudge | None:
        fitted = self.record.get("patch_judge")
        known = None if fitted is None else self.known_rows()
        if fitted is None or known is None:
            return None

        def read(name: str) -> np.ndarray:
            return self.file.array(name, "float16", [None, None])

        label, parts = self.state["patches"]["label"], self.state["patches"]["of_image"]
        kept = [self.file.part(parts[digest], read).value for digest in sorted(parts)[:IMAGES_USED]]
        patches = unit_rows(np.concatenate(kept, dtype=np.float32))
        signs = (np.array(fitted[name]) for name in ("usual", "spread", "known"))
        return PatchJudge(label, patches, known.final_features(label), *signs)

    def patch_judge(self) -> PatchJudge | None:
        return self._patch_judge

    def holdout_features(self) -> np.ndarray | None:
        holdout = self.state["steps"][1].get("holdout")
        if holdout is None:
            return None
        return self.file.part(holdout["inputs"], lambda name: self.file.matrix(name, None)).value

    def have_only_names(self) -> np.ndarray:
        return (self.head.counts == 0) & (self.state["steps"][1]["kind"] == "RAILFusion")
