"""Which image each Label page shows next, and all else that it shows."""

import heapq
import random
import threading
from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Body

from skcl._compute import accuracy_interval
from skcl._core import Record
from skcl.classifier import (
    ImageClassifier,
    can_answer,
    classes_of,
    familiarity_to,
    has_good_parts_alone,
    has_tags,
    random_checks,
    rows_of,
)
from skcl.inspection import most_useful
from skcl.server._answers import Answers, check_can_label
from skcl.server._editing import Flag, Text, label_called
from skcl.server._inbox import Inbox, Item, as_embedded
from skcl.server._responses import JSON
from skcl.server._served import ServedModel
from skcl.server._tabs import Tab, Tabs

_GUESSES, _PICKS = 5, 5
_ONE_RANDOM_IN = 5
# A sample of the inbox is drawn anew for each choice. Its cost grows with the learned images.
_SAMPLE, _SMALL_SAMPLE, _MANY_LEARNED = 1024, 256, 1000
_JUDGED_AGAIN = 16


def _guesses(model: ImageClassifier, item: Item) -> list[Record]:
    """Return the likeliest classes, whatever a limit on misses says, or every tag."""
    image = as_embedded([item])
    if has_tags(model):
        [answer] = model.answer(image)
        guesses = [
            {"label": tag, "confidence": chance, "given": tag in answer["labels"]}
            for tag, chance in answer["probabilities"].items()
        ]
    else:
        guesses = model.answer(image, top_k=_GUESSES)[0]["top"]
        if len(guesses) == 1 and item.patches is None and item.familiarity is not None:
            guesses[0]["confidence"] = item.familiarity
    guesses.sort(key=lambda guess: (not guess.get("given"), -(guess["confidence"] or 0)))
    return [guess | {"label": str(guess["label"])} for guess in guesses]


def _strangest(model: ImageClassifier, free: dict[str, Item]) -> list[str]:
    """Those that were strangest when they were read are judged again, as the model has learned."""
    when_read = {k: item.familiarity or 0 for k, item in free.items() if item.patches is not None}
    pool = heapq.nsmallest(_JUDGED_AGAIN, when_read, key=when_read.__getitem__)
    if not pool:
        return []
    now = familiarity_to(model, as_embedded([free[digest] for digest in pool]))
    return [pool[at] for at in np.argsort(now)[:_PICKS]]


class Labelling:
    """Shares out the inbox among the open pages. Each of these is a `tab`, and names itself.

    The public methods are the page's routes. Each answers with the state that follows, and an
    `image` is a digest.
    """

    def __init__(self, served: ServedModel, inbox: Inbox, batch: str) -> None:
        self._served = served
        self.inbox = inbox
        self._batch = batch
        self._answers = Answers(served, inbox, batch)
        self._tabs = Tabs()
        self._likely_next: list[str] = []
        self._drawn: list[str] = []  # at random, the latest last
        self._n_since_drawn = 0
        self._random = random.Random(0)
        self._lock = threading.Lock()

    def _free(self, waiting: dict[str, Item]) -> dict[str, Item]:
        taken = self._tabs.held() | self._tabs.skipped()
        return {digest: item for digest, item in waiting.items() if digest not in taken}

    def _choose(self, model: ImageClassifier, free: dict[str, Item]) -> str | None:
        if not free:
            return None
        size = _SAMPLE if len(rows_of(model)) < _MANY_LEARNED else _SMALL_SAMPLE
        sample = self._random.sample(list(free), min(size, len(free)))
        if can_answer(model) and self._n_since_drawn >= _ONE_RANDOM_IN - 1:
            self._drawn.append(sample[0])
            self._n_since_drawn = 0
            return sample[0]
        picks = _strangest(model, free) if has_good_parts_alone(model) else []
        if not picks:
            pool = list(dict.fromkeys([*filter(free.get, self._likely_next), *sample]))
            features = np.stack([free[digest].features for digest in pool])
            picks = [pool[i] for i in most_useful(model, features, _PICKS)]
        self._likely_next = picks[1:]
        return picks[0] if picks else None

    def _shown_in(self, tab: Tab, model: ImageClassifier, waiting: dict[str, Item]) -> str | None:
        """Return the image that a tab has, or give it one. Drops from `waiting` what is gone."""
        while not (tab.held and self.inbox.still_has(tab.held[0])):
            if tab.held:
                del waiting[tab.held.pop(0)]
                continue
            chosen = self._choose(model, self._free(waiting))
            if chosen is None:
                self._tabs.release_those_away()
                chosen = self._choose(model, self._free(waiting))
            if chosen is None:
                return None
            tab.held.append(chosen)
        return tab.held[0]

    def _name_of(self, item: Item) -> str:
        return str(Path(item.path).relative_to(self.inbox.folder))

    def _image(self, model: ImageClassifier, digest: str, item: Item) -> Record:
        guesses = _guesses(model, item) if can_answer(model) else []
        name = self._name_of(item)
        return {"id": digest, "name": name, "guesses": guesses, "random": digest in self._drawn}

    def _checks(self, model: ImageClassifier, skipped: set[str]) -> Record | None:
        """People skip the hard images, so for the interval's low end those count as wrong."""
        checks = random_checks(model, self._batch)
        if checks is None:
            return None
        n_skipped = 0
        n_others = 0
        for digest in reversed(self._drawn):
            n_skipped += digest in skipped
            n_others += digest not in skipped
            if n_others > checks["count"]:  # the earlier ones are no longer in the figure
                break
        n_right = round(checks["accuracy"] * checks["count"])
        low, _ = accuracy_interval(n_right, checks["count"] + n_skipped)
        return checks | {"interval": (low, checks["interval"][1]), "n_skipped": n_skipped}

    def _to_undo(self, model: ImageClassifier, tab: str) -> Record | None:
        answers = self._answers.since_last_of(tab, model)
        if not answers:
            return None
        own = answers[0]
        return {"id": own.digest, "name": self._name_of(own.item), "label": str(own.label)}

    def state(self, tab: str) -> JSON:
        """Return all that a page shows. Its image stays the same until it is dealt with."""
        with self._lock:
            version, waiting = self.inbox.waiting()
            model = version.model
            check_can_label(model)
            self._tabs.keep_only(waiting)
            place = self._tabs.visit(tab)
            shown = self._shown_in(place, model, waiting)
            likely_next = [*place.held[1:], *filter(self._free(waiting).get, self._likely_next)]
            skipped = self._tabs.skipped()
            n_in_other_tabs = len(self._tabs.held()) - len(place.held)
        state = {
            "image": None if shown is None else self._image(model, shown, waiting[shown]),
            "likely_next": likely_next[: _PICKS - 1],
            "classes": list(map(str, classes_of(model))),
            "n_labelled": len(rows_of(model).having("batch", [self._batch])),
            "n_waiting": len(waiting) - len(skipped),
            "n_skipped": len(skipped),
            "n_in_other_tabs": n_in_other_tabs,
            "checks": self._checks(model, skipped),
            "can_go_back": bool(place.skipped),
            "to_undo": self._to_undo(model, tab),
            "inbox": self.inbox.progress(),
            "problem": self._served.problem,
        }
        return JSON(state)

    def answer(
        self,
        tab: str,
        image: Text,
        label: Text,
        may_be_new: Flag,
        tags_shown: Annotated[list[str] | None, Body(embed=True)] = None,
    ) -> JSON:
        at_random = image in self._drawn
        self._answers.give(
            tab, image, lambda model: label_called(model, label, may_be_new, tags_shown), at_random
        )
        with self._lock:
            self._n_since_drawn += not at_random
        return self.state(tab)

    def undo(self, tab: str, image: Text) -> JSON:
        """Take back a tab's last answer, and show its image again."""
        answer = self._answers.take_back(tab, image)
        with self._lock:
            self._tabs.show(tab, image)
            self._n_since_drawn -= not answer.at_random
        return self.state(tab)

    def skip(self, tab: str, image: Text) -> JSON:
        with self._lock:
            self._tabs.visit(tab).skip(image)
        return self.state(tab)

    def go_back(self, tab: str) -> JSON:
        with self._lock:
            self._tabs.visit(tab).go_back()
        return self.state(tab)

    def bring_back_skipped(self, tab: str) -> JSON:
        with self._lock:
            self._tabs.bring_back_skipped()
        return self.state(tab)


def labelling_routes(labelling: Labelling) -> APIRouter:
    routes = APIRouter(prefix="/label")
    routes.post("/answer")(labelling.answer)
    routes.post("/undo")(labelling.undo)
    routes.post("/skip")(labelling.skip)
    routes.post("/back")(labelling.go_back)
    routes.post("/bring-back")(labelling.bring_back_skipped)
    return routes
