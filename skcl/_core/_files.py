"""Small files that several processes may write at once."""

import uuid
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """Let a file appear whole or not at all. It takes no lock, and does not wait for the disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
