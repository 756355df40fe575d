"""The model that the command line works on: sources, batches, corrections and their history."""

from skcl.classifier._answering import learn_answer, settle_label
from skcl.classifier._base import finish_forgetting, forgotten_since_saved, start_dry_run
from skcl.classifier._calibrating import holdout_rows
from skcl.classifier._classifier import (
    ImageClassifier,
    as_loaded,
    image_classifier,
    pipeline_and_history,
    working_copy,
)
from skcl.classifier._comparing import known_digests
from skcl.classifier._figures import (
    figures_of,
    figures_on_new_images,
    holdout_facts,
    how_left_out,
    random_checks,
)
from skcl.classifier._history import (
    History,
    HistoryEntry,
    count_images,
    count_labelled,
    total_of,
    with_answers_joined,
)
from skcl.classifier._labels import (
    as_labels,
    as_renamed,
    can_answer,
    classes_of,
    renames_of,
    warn_of_look_alikes,
)
from skcl.classifier._learning import LearnReport
from skcl.classifier._missing import find_missing
from skcl.classifier._names import add_names, prompts_with, warn_of_missing_templates
from skcl.classifier._recipe import as_embedder, new_classifier, new_pipeline, width_of
from skcl.classifier._refitting import embedder_for_refit
from skcl.classifier._scoring import first_places, in_learned_groups
from skcl.classifier._sources import (
    Examples,
    examples_of,
    holdout_images,
    scored_images,
    training_images,
    with_domains,
)
from skcl.classifier._traces import delete_copies_read_again

__all__ = ["HistoryEntry", "ImageClassifier", "LearnReport"]
