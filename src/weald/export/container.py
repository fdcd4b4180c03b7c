"""The model file's outer layer: JSON and named arrays in safetensors, under a checksum."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from weald.export.atomic import replacing

VERSION = 2
Tensors = dict[str, np.ndarray]


class BadModelFile(ValueError):
    """The file is not a whole and sound model that this release can read."""


def _checksum(tensors: Tensors, version: str) -> np.ndarray:
    checksum = zlib.crc32(version.encode())
    for name, tensor in sorted(tensors.items()):
        kind = f"{tensor.dtype.kind}{tensor.dtype.itemsize}"
        checksum = zlib.crc32(f"{name} {kind} {list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.astype(f"<{kind}", copy=False).ravel().data, checksum)
    return np.array([checksum], np.uint32)


def write(path: str | os.PathLike[str], document: Any, tensors: Tensors) -> None:
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    tensors = tensors | {"model": np.frombuffer(text.encode(), np.uint8)}
    tensors["checksum"] = _checksum(tensors, str(VERSION))
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, {"weald": str(VERSION)}))


def read(path: str | os.PathLike[str]) -> tuple[Any, Tensors]:
    with Path(path).open("rb") as stream:  # which raises Python's own errors for a bad path
        is_like_one = stream.read(9)[8:] == b"{"
    if not is_like_one:
        raise BadModelFile("it is empty, or is not a weald model file. A pickle is never opened")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            version = (file.metadata() or {}).get("weald", "")
            if not (version.isascii() and version.isdecimal() and len(version) < 9):
                raise BadModelFile("it is not a weald model file")
            if int(version) > VERSION:
                raise BadModelFile(
                    f"its format version is {version}, which is newer than this release's "
                    f"{VERSION}; upgrade weald"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise BadModelFile(f"it is truncated or damaged ({error})") from None
    if not np.array_equal(tensors.pop("checksum", []), _checksum(tensors, version)):
        raise BadModelFile("it was altered or damaged: its checksum does not match")
    return json.loads(tensors.pop("model").tobytes()), tensors
