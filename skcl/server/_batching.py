"""Answering together all the requests that arrived while the encoder was busy."""

import asyncio
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

from fastapi import HTTPException

from skcl._core import Record
from skcl._images import Picture
from skcl.classifier import can_answer
from skcl.inspection import Question
from skcl.pipeline import features_of
from skcl.server._responses import busy
from skcl.server._served import ServedModel, Version


@dataclass
class _Job:
    names: list[str | None]
    pictures: list[Picture]
    question: Question
    answers: Future[list[Record]] = field(default_factory=Future)


def _answers(version: Version, jobs: list[_Job]) -> list[list[Record]]:
    model = version.for_uploads
    if not can_answer(model):
        raise HTTPException(503, "The model has learned nothing yet.")
    features, found = features_of(model, [p for job in jobs for p in job.pictures]), []
    for job in jobs:
        own, features = features[: len(job.names)], features[len(job.names) :]
        answers = job.question.answers(model, job.names, own)
        found.append([answer | {"version": version.name} for answer in answers])
    return found


def _finish(version: Version, jobs: list[_Job]) -> None:
    try:
        for job, answers in zip(jobs, _answers(version, jobs), strict=True):
            job.answers.set_result(answers)
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].answers.set_exception(error)
        else:  # one request's bad image must not fail the others
            for job in jobs:
                _finish(version, [job])


class Batcher:
    """Has one thread for the work. Its methods are for the event loop."""

    def __init__(self, served: ServedModel, most_images: int) -> None:
        self._served, self.most_images, self._n_images = served, most_images, 0
        self._waiting: deque[_Job] = deque()
        self._worker = ThreadPoolExecutor(1)

    @contextmanager
    def _room_for(self, n_images: int) -> Iterator[None]:
        """Count images as waiting, or refuse them if too many are."""
        if self._n_images + n_images > self.most_images:
            raise busy(f"it lets at most {self.most_images} images wait")
        self._n_images += n_images
        try:
            yield
        finally:
            self._n_images -= n_images

    async def answer(
        self, names: list[str | None], pictures: list[Picture], question: Question
    ) -> list[Record]:
        with self._room_for(len(pictures)):
            job = _Job(names, pictures, question)
            self._waiting.append(job)
            self._worker.submit(self._work)
            return await asyncio.wrap_future(job.answers)

    def _work(self) -> None:
        jobs = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if jobs := [job for job in jobs if job.answers.set_running_or_notify_cancel()]:
            _finish(self._served.current, jobs)
