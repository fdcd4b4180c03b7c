"""Writing a file all at once, or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place and the permissions of `path` if the block ends well."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"{os.fspath(path)!r} is not an ordinary file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder for {os.fspath(path)!r}.")
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
