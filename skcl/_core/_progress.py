"""Progress that shows only on long work: a bar on a terminal, and a line now and then in a log."""

import sys

from tqdm import tqdm

from skcl._core._checks import check_choice

_SECONDS_BEFORE_A_BAR, _SECONDS_BETWEEN_LINES = 3, 60


class _Lines:
    """Takes what a bar would draw over itself, and writes it line by line."""

    def write(self, text: str) -> None:
        if text.strip():
            print(f"skcl: {text.strip()}", file=sys.stderr, flush=True)


def _can_redraw() -> bool:
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return is_notebook or (sys.stderr is not None and sys.stderr.isatty())


def progress_bar(progress: bool | str, description: str, total: int, unit: str) -> tqdm:
    """Return a bar on standard error; with ``"auto"``, only once the work has taken a while."""
    check_choice("progress", progress, ("auto", True, False))
    delay, pause, file, form = _SECONDS_BEFORE_A_BAR, 1, None, None
    if not _can_redraw():
        delay = pause = _SECONDS_BETWEEN_LINES
        file, form = _Lines(), "{desc}: {n} of {total} {unit}s, {remaining} left"
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        disable=not progress,
        delay=delay if progress == "auto" else 0,
        mininterval=pause,
        miniters=1,
        leave=False,
        file=file,
        bar_format=form,
    )
