"""Answering together all the requests that arrived while the encoder was busy."""

import asyncio
import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from fastapi import HTTPException, Response

from skcl._core import Record
from skcl.classifier import can_answer, embedded_for
from skcl.server._forms import Upload
from skcl.server._responses import EXPLAINED_ERRORS, JSON, OUT_OF_MEMORY, busy, refusal_for
from skcl.server._served import ServedModel, Version


@dataclass(frozen=True)
class _Job:
    """The images of one request, or some of them."""

    uploads: list[Upload]
    options: Record  # of `answer`
    response: Future[Response]


def _as_lists(heat: np.ndarray) -> list[list[float | None]]:
    return [[None if math.isnan(cell) else round(cell, 2) for cell in row] for row in heat.tolist()]


def _answer_together(version: Version, jobs: list[_Job]) -> list[list[Record]]:
    """A heat map takes a pass of its own through the encoder. The other images share one."""
    model = version.for_uploads
    if not can_answer(model):
        raise HTTPException(503, "The model has learned nothing yet.")
    plain = [job for job in jobs if not job.options["heat_maps"]]
    if plain:
        pictures = [upload.picture for job in plain for upload in job.uploads]
        rates = (job.options["unknown"] for job in plain if job.options["unknown"] is not None)
        embedded = embedded_for(model, pictures, next(rates, None))
    answers_by_job = []
    for job in jobs:
        if job.options["heat_maps"]:
            answers = model.answer([upload.picture for upload in job.uploads], **job.options)
            for answer, heat in zip(answers, cast(np.ndarray, answers.heat_maps), strict=True):
                answer["heat_map"] = _as_lists(heat)
        else:
            answers = model.answer(embedded[: len(job.uploads)], **job.options)
            embedded = embedded[len(job.uploads) :]
        pairs = zip(answers, job.uploads, strict=True)
        answers_by_job.append(
            [answer | {"path": upload.name, "version": version.name} for answer, upload in pairs]
        )
    return answers_by_job


def _answer_within_memory(version: Version, job: _Job) -> list[Record]:
    try:
        return _answer_together(version, [job])[0]
    except OUT_OF_MEMORY:
        if len(job.uploads) == 1:
            raise
    # Only now has the error let go of the memory that the attempt took.
    middle = len(job.uploads) // 2
    first_half = _answer_within_memory(version, replace(job, uploads=job.uploads[:middle]))
    return first_half + _answer_within_memory(version, replace(job, uploads=job.uploads[middle:]))


def _finish_alone(version: Version, job: _Job) -> None:
    """A refusal goes back as a response, since its error would keep tensors and the model alive."""
    try:
        job.response.set_result(JSON(_answer_within_memory(version, job)))
    except EXPLAINED_ERRORS as error:
        job.response.set_result(refusal_for(error))
    except Exception as error:
        job.response.set_exception(error)


def _finish(version: Version, jobs: list[_Job]) -> None:
    """One request's bad image must not fail the others, nor must all be too many for the memory."""
    if len(jobs) == 1:
        _finish_alone(version, jobs[0])
        return
    with suppress(Exception):
        answers_by_job = _answer_together(version, jobs)
        for job, answers in zip(jobs, answers_by_job, strict=True):
            job.response.set_result(JSON(answers))
        return
    middle = len(jobs) // 2
    _finish(version, jobs[:middle])
    _finish(version, jobs[middle:])


class Batcher:
    """Has one thread for the work. Its methods are for the event loop."""

    def __init__(self, served: ServedModel, most_images: int) -> None:
        self._served = served
        self.most_images = most_images
        self._n_images = 0  # that are waiting or being answered
        self._waiting: deque[_Job] = deque()
        self._worker = ThreadPoolExecutor(1)

    async def answer(self, uploads: list[Upload], options: Record) -> Response:
        if self._n_images + len(uploads) > self.most_images:
            raise busy(f"it lets at most {self.most_images} images wait")
        job = _Job(uploads, options, Future())
        self._waiting.append(job)
        self._worker.submit(self._work)
        self._n_images += len(uploads)
        try:
            return await asyncio.wrap_future(job.response)
        finally:
            self._n_images -= len(uploads)

    def _work(self) -> None:
        jobs = [self._waiting.popleft() for _ in range(len(self._waiting))]
        wanted = [job for job in jobs if job.response.set_running_or_notify_cancel()]
        if wanted:
            _finish(self._served.current, wanted)
