"""Progress bars that appear only on long work."""

from tqdm import tqdm

from skcl._core._checks import check_choice


def progress_bar(progress: bool | str, description: str, total: int, unit: str) -> tqdm:
    """Return a bar on standard error; with ``"auto"``, only once the work has taken a while."""
    check_choice("progress", progress, ("auto", True, False))
    delay = 3 if progress == "auto" else 0
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        disable=not progress,
        delay=delay,
        mininterval=1,
        leave=False,
    )
