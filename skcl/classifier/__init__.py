"""The model that the command line works on: sources, batches, corrections and their history."""

from skcl.classifier._classifier import ImageClassifier
from skcl.classifier._converting import (
    add_caches,
    as_classifier,
    as_loaded,
    classifier_from,
    exactly_on_cpu,
    finish_forgetting,
    learned_record,
    params_to_save,
    untrained_on,
    untrained_pipeline,
)
from skcl.classifier._figures import (
    ON_THE_HOLDOUT,
    accuracy_facts,
    figures_of,
    figures_on_new_images,
    holdout_facts,
    how_left_out,
    random_checks,
)
from skcl.classifier._history import HistoryEntry, with_answers_joined
from skcl.classifier._labels import as_labels, tag_labels, warn_of_look_alikes
from skcl.classifier._queries import (
    answerer_of,
    caches_of,
    can_answer,
    classes_in,
    classes_of,
    computes_alike,
    convert_for_patches,
    delete_forgotten_copies,
    embedded_for,
    embedder_of,
    familiarity_to,
    features_of,
    fingerprint_of,
    forgotten_digests,
    grades_of,
    has_good_parts_alone,
    has_tags,
    head_of,
    heat_maps_of,
    holdout_rows,
    images_to_score,
    known_digests,
    labels_with,
    n_unlisted,
    options_of,
    reading_of,
    renames_of,
    rows_of,
    start_encoder,
    tagged_images,
    todays_labels,
    transformers_of,
)
from skcl.classifier._recipe import as_embedder, method_of, new_classifier, reading_to_keep
from skcl.classifier._reports import (
    AdaptReport,
    BatchRefused,
    ForgetReport,
    LearnReport,
    MergeReport,
    RefitReport,
    RelabelReport,
    RenameReport,
)
from skcl.classifier._scoring import NoFairFigure
from skcl.classifier._serving import learn_answer, settle_label, tie_to_encoder, working_copy
from skcl.classifier._sources import (
    Examples,
    holdout_images,
    images_in,
    scored_images,
    training_images,
    with_domains,
)
from skcl.classifier._summary import summary_of
from skcl.runtime import Answers, Embedded, Results

__all__ = [
    "AdaptReport",
    "BatchRefused",
    "ForgetReport",
    "HistoryEntry",
    "ImageClassifier",
    "LearnReport",
    "MergeReport",
    "RefitReport",
    "RelabelReport",
    "RenameReport",
]
