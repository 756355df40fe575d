"""From options to sources, templates and the settings of an embedder."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import skcl
from skcl.cli._options import DEFAULT_ENCODER, flag_of, given
from skcl.cli._output import counted, say, some_of, warn

if TYPE_CHECKING:
    from skcl._core import Label
    from skcl.classifier import ImageClassifier
    from skcl.datasets import ImageSet
    from skcl.embedding import Embedder

_FOR_READING = ("layout", "encoding", "path_column", "label_column", "no_label", "group_by")
_FOR_DUCT = ("epochs", "trainable_blocks")  # which refit cannot change
_OF_A_MODEL = ("method", "resize", "bands", "value_range", "width", *_FOR_DUCT)
_SWITCHES = ("ordered", "multilabel", "tune")


def _setting(args: Namespace, name: str) -> Any:
    """Return an option that says how to read a source. A model that exists has its own."""
    if _has_model(args):
        return skcl.persistence.read_summary(args.model).get(name)
    return getattr(args, name, None)


def reads_tags(args: Namespace) -> bool:
    return bool(getattr(args, "multilabel", False) or _setting(args, "multilabel"))


def stored_classes(args: Namespace) -> list[Label]:
    """Return the classes in the model's file, if there is one, without loading it."""
    entries = skcl.persistence.read_summary(args.model)["classes"] if _has_model(args) else []
    return [entry["label"] for entry in entries]


def read_source(source: str, args: Namespace, labelled: bool = True) -> ImageSet:
    multilabel = labelled and reads_tags(args)
    images = skcl.datasets.load_images(
        source,
        labelled=labelled,
        multilabel=multilabel,
        known_tags=stored_classes(args) if multilabel else (),
        skip_unreadable=args.skip_unreadable,
        root=args.image_root,
        bands=_setting(args, "bands") if args.skip_unreadable else None,
        **given(args, _FOR_READING),
    )
    args.paths_read += images.paths.tolist()
    if labelled:
        names = sorted(set(images.labels.tolist()))
        counts = f"{counted(len(images), 'image')} in {counted(len(names), 'class', 'es')}"
        if multilabel:
            names = skcl._core.tags_in(names)
            counts = f"{counted(len(set(images.paths)), 'image')} with {counted(len(names), 'tag')}"
        say(f"read {source} as {images.kind}: {counts}: {some_of(names, 10)}")
    for problem in images.skipped:
        warn(f"skipped: {problem}")
    return images


def read_split(args: Namespace, choose: Callable[[ImageSet, str], ImageSet], verb: str) -> ImageSet:
    """Read SOURCE, and say so if only the images of one split are to be used."""
    every_image = read_source(args.source, args)
    images = choose(every_image, args.source)
    if len(images) < len(every_image):
        say(f"{verb} the {counted(len(images), 'image')} marked {images.splits[0]}")
    return images


@contextmanager
def leaving_no_forgotten_copies(args: Namespace) -> Iterator[None]:
    """After a command, delete the images that it unpacked and that its model has forgotten."""
    args.paths_read = []
    try:
        yield
    finally:
        if args.paths_read and skcl.datasets.unpacked_folders(args.paths_read) and _has_model(args):
            with suppress(skcl.persistence.ModelFileError):  # of which the command has told
                if skcl.persistence.read_summary(args.model).get("n_forgotten") != 0:
                    skcl.classifier.delete_forgotten_copies(skcl.load(args.model), args.paths_read)


def _has_model(args: Namespace) -> bool:
    return "model" in args and Path(args.model).expanduser().is_file()


def note_cache(known: Collection[str], args: Namespace) -> None:
    """Let forget clear the cache of this run, though the command may never save the model."""
    folder = str(skcl.runtime.absolute_folder(args.cache_dir))
    if folder in known or not _has_model(args):
        return
    try:
        skcl.persistence.note_cache(args.model, folder)
    except OSError as error:
        warn(f"forget will not clear {folder}. Noting it beside the model failed: {error.strerror}")


def read_templates(args: Namespace) -> dict[str, tuple[str, ...]] | None:
    """Return the templates of each domain that the options give, with "" for all others."""
    templates = {}
    if args.templates is not None:
        templates = skcl.datasets.read_templates(Path(args.templates).expanduser(), args.encoding)
    if args.template is not None:
        templates[""] = tuple(args.template)
    return templates or None


def typed_labels(model: ImageClassifier, names: Sequence[str]) -> list[Label]:
    """Return the labels for names that were typed. A model's labels may be numbers."""
    return skcl.classifier.as_labels(skcl.classifier.classes_of(model), names)


def new_model(args: Namespace, **params: Any) -> ImageClassifier:
    options = given(args, (*_OF_A_MODEL, *_SWITCHES, "device"))
    return skcl.ImageClassifier(args.encoder or DEFAULT_ENCODER, **options, **params)


def _as_typed(option: str, value: object) -> object:
    separator = "," if option == "bands" else " "
    return separator.join(f"{number:g}" for number in value) if isinstance(value, tuple) else value


def refuse_other_options(model: ImageClassifier, args: Namespace) -> None:
    """The options that make a model may be given again, but cannot change it."""
    typed, in_use = vars(args), skcl.classifier.options_of(model)
    if typed.get("keep_no_rows") and in_use.get("keep_rows", model.method_ != "duct"):
        raise ValueError(f"{args.model} keeps rows. Leave --keep-no-rows out, or use a new file.")
    if typed.get("tune") and not in_use.get("tune", model.method_ == "auto"):
        raise ValueError(f"{args.model} does not tune itself. Leave --tune out, or use a new file.")
    if args.multilabel and "multilabel" not in in_use:
        raise ValueError(f"{args.model} has no tags. Leave --multilabel out, or use a new file.")
    grades = tuple(map(str, skcl.classifier.grades_of(model) or ()))
    ordered = typed.get("ordered")
    if ordered and not ("ordered" in in_use and ordered in (True, grades)):
        how = f"has the grades {some_of(grades, 20)}" if grades else "has no grades"
        raise ValueError(
            f"{args.model} {how}. Leave --ordered out, or run skcl refit --ordered first."
        )
    for option, value in given(args, _OF_A_MODEL).items():
        flag, own = flag_of(option), in_use.get(option)
        if value != own:
            how = f"without {flag}" if own is None else f"with {flag} {_as_typed(option, own)}"
            other_way = "use a new file" if option in _FOR_DUCT else f"run skcl refit {flag} first"
            raise ValueError(f"{args.model} was made {how}. Leave the option out, or {other_way}.")


def hint_at_text_tower(model: ImageClassifier) -> None:
    """Point out a text tower that a new model leaves unused."""
    embedder = _embedder_of(model)
    takes_no_hint = skcl.RAILFusion | skcl.DUCTClassifier | skcl.RAILMultiLabel
    if isinstance(model.head_, takes_no_hint):
        return
    if skcl.classifier.grades_of(model) is None and skcl.embedding.encoder_of(embedder).two_towers:
        name = skcl.embedding.name_of(embedder)
        say(f"{name} also embeds text; --encoder vlm:{name} would use the class names too")


def open_model(path: str | Path, device: str = "auto") -> ImageClassifier:
    """Load any of skcl's classifiers as the one class that the commands work on."""
    return skcl.classifier.as_classifier(skcl.load(path, device))


def _embedder_of(model: ImageClassifier) -> Embedder:
    if model.encoder_ is None:
        raise ValueError(
            "The model takes features, not images. Save a pipeline that starts with an embedder."
        )
    return model.encoder_


def follow_moved_encoder(model: ImageClassifier, name: str | None) -> None:
    """Give the model the weights that ``--encoder`` names, if they are its own in another place."""
    if name is None:
        return
    embedder = _embedder_of(model)
    embedding, known = skcl.embedding, skcl.classifier.fingerprint_of(model)
    named = embedding.make_embedder(name)
    if type(named) is not type(embedder):
        raise ValueError(embedding.OTHER_ENCODER.format(name))
    source = embedding.source_of(named)
    if source["model"] == embedding.source_of(embedder)["model"]:  # keep its revision
        source = {key: value for key, value in source.items() if value and key != "revision"}
    embedder.set_params(**source)
    if known is not None:
        known.check(embedding.encoder_of(embedder), embedder, name)


def given_for_this_run(args: Namespace) -> dict[str, str]:
    """Return the options that change how images are embedded, and not the model."""
    return given(args, ("cache_dir", "backend", "precision"))


@contextmanager
def settings_for_this_run(
    model: ImageClassifier, args: Namespace, keep_cache: bool = False
) -> Iterator[Embedder]:
    """Yield a model's embedder under the options for this run. It may keep ``--cache-dir``."""
    embedder, settings = _embedder_of(model), given_for_this_run(args)
    if settings and skcl.classifier.options_of(model).get("trainable_blocks") == "all":
        flag = flag_of(min(settings))
        raise ValueError(f"{flag} cannot help with --trainable-blocks all, as nothing is frozen.")
    if args.cache_dir is not None:
        note_cache(skcl.classifier.caches_of(model), args)
    stored = {name: getattr(embedder, name) for name in settings}
    try:
        yield embedder.set_params(**settings)
    finally:
        if embedder.cache_dir is not None:  # the source may still have images that were forgotten
            forgotten = skcl.classifier.forgotten_digests(model)
            skcl.runtime.clear_from_cache(embedder.cache_dir, forgotten)
    for used in filter(None, (embedder, model.encoder_)):  # refit may have made another
        used.set_params(**stored)
    if keep_cache and args.cache_dir is not None:
        model.set_params(cache_dir=skcl.runtime.absolute_folder(args.cache_dir))


def reading_images(
    model: ImageClassifier, args: Namespace, keep_cache: bool = False
) -> AbstractContextManager[Embedder]:
    """As `settings_for_this_run`, where ``--encoder`` says that the model's own has moved."""
    follow_moved_encoder(model, args.encoder)
    return settings_for_this_run(model, args, keep_cache)
