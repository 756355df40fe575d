"""The Label page's answers: learning each, and taking back one that need not be the last."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from fastapi import HTTPException

from skcl._core import Label
from skcl._store import UNDO_STEPS
from skcl.classifier import ImageClassifier, learn_answer, rows_of
from skcl.server._inbox import Inbox, Item
from skcl.server._served import ServedModel


@dataclass(frozen=True)
class Answer:
    tab: str
    digest: str
    item: Item
    label: Label
    at_random: bool


def check_can_label(model: ImageClassifier) -> None:
    if model.method_ == "duct":
        raise ValueError(
            "DUCT learns a whole domain at a time, so it cannot learn from an inbox. Use skcl "
            "suggest and skcl learn, or a model of --method auto."
        )


def _has(model: ImageClassifier, answer: Answer) -> bool:
    return rows_of(model).has("digest", answer.digest)


class Answers:
    """Remembers the latest answers in the order in which they were learned."""

    def __init__(self, served: ServedModel, inbox: Inbox, batch: str) -> None:
        self._served = served
        self._inbox = inbox
        self._batch = batch
        self._latest: list[Answer] = []  # replaced and never changed, so it is read without a lock
        self._one_at_a_time = threading.Lock()

    def _learn(self, model: ImageClassifier, answer: Answer) -> None:
        picture = answer.item.picture()
        features = answer.item.features
        learn_answer(model, picture, features, answer.label, self._batch, answer.at_random)

    def give(
        self, tab: str, digest: str, label_in: Callable[[ImageClassifier], Label], at_random: bool
    ) -> None:
        """Learn an image with the label that `label_in` gives for the model as it is by then."""
        with self._one_at_a_time:
            with self._served.changing() as model:
                check_can_label(model)
                _, waiting = self._inbox.waiting()
                if digest not in waiting:
                    raise HTTPException(409, "It is already labelled, or has left the inbox.")
                if not self._inbox.still_has(digest):
                    raise HTTPException(409, "Its file has changed since it was shown.")
                answer = Answer(tab, digest, waiting[digest], label_in(model), at_random)
                earlier = [other for other in self._latest if _has(model, other)]
                self._learn(model, answer)
            self._latest = [*earlier, answer][-UNDO_STEPS:]

    def since_last_of(self, tab: str, model: ImageClassifier) -> list[Answer]:
        """Return a tab's last answer and all after it, unless another kind of change followed."""
        standing = [answer for answer in self._latest if _has(model, answer)]
        own_places = [place for place, answer in enumerate(standing) if answer.tab == tab]
        if not own_places:
            return []
        answers = standing[own_places[-1] :]
        changes = {(entry.action, entry.batch) for entry in model.history()[-len(answers) :]}
        return answers if changes == {("label", self._batch)} else []

    def take_back(self, tab: str, digest: str) -> Answer:
        """Leave the model and its history as if a tab's last answer had never been given."""
        too_late = HTTPException(
            409, "The model has changed in another way since. Relabel the image under Classes."
        )
        with self._one_at_a_time, self._served.changing() as model:
            answers = self.since_last_of(tab, model)
            if not answers or answers[0].digest != digest:
                raise too_late
            for answer in reversed(answers):
                model.undo()
                if _has(model, answer):  # that change was another server's
                    raise too_late
            for answer in answers[1:]:
                self._learn(model, answer)
        return answers[0]
