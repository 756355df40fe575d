"""How the time and the memory of listing images grow, at the usual size and at ten times that."""

import json
import tempfile
import time
import tracemalloc
from pathlib import Path

from _harness import options

from skcl.datasets import load_images


def write_sources(root: Path, count: int) -> dict[str, Path]:
    """Write `count` empty images of 100 classes, and each kind of label file for them."""
    rows = [(f"images/{i % 100}/{i}.jpg", i % 100) for i in range(count)]
    for path, _ in rows:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    files = {
        "manifest.csv": ["path,label", *(f"{path},{label}" for path, label in rows)],
        "ids.csv": ["id,label", *(f"{Path(path).stem},{label}" for path, label in rows)],
        "lines.jsonl": [json.dumps({"file": path, "label": label}) for path, label in rows],
        "list.txt": [f"{path} {label}" for path, label in rows],
    }
    for name, lines in files.items():
        (root / name).write_text("\n".join(lines))
    return {"folders": root / "images"} | {name: root / name for name in files}


def main() -> None:
    usual = 20 if options(__doc__).parse_args().small else 20_000
    for count in (usual, 10 * usual):
        with tempfile.TemporaryDirectory() as folder:
            for name, source in write_sources(Path(folder), count).items():
                start = time.perf_counter()
                found = len(load_images(source))
                seconds = time.perf_counter() - start
                tracemalloc.start()
                load_images(source)
                megabytes = tracemalloc.get_traced_memory()[1] / 1e6
                tracemalloc.stop()
                print(f"{name:13} {found:8,} images {seconds:6.2f} s {megabytes:5.0f} MB")


if __name__ == "__main__":
    main()
