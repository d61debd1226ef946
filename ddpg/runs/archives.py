"""A tree of plain values, bytes and numpy arrays as one checksummed zip file. Nothing in it is code."""

import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ddpg.common.files import read_bytes, write_atomically
from ddpg.errors import DamagedFileError, summarize

_INDEX = "index.json"


def write_archive(path: Path, tree: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:

        def store(value: Any) -> dict[str, Any]:
            name = str(len(archive.filelist))
            if isinstance(value, bytes):
                archive.writestr(zipfile.ZipInfo(name), value)
                return {"$bytes": name}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, allow_pickle=False)
            return {"$array": f"{name}.npy"}

        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(tree, default=store))
    write_atomically(path, buffer.getvalue(), durable=True)


def _array_in(data: bytes) -> np.ndarray:
    """numpy takes the memory that a header asks for before it looks at the data."""
    stream = io.BytesIO(data)
    is_short = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if math.prod(shape) * dtype.itemsize > len(data):
        raise ValueError("an array's data does not match its shape")
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


def read_archive(path: Path) -> dict[str, Any]:
    """Reading a member checks its CRC, so damage is never returned."""
    if not path.exists():
        raise DamagedFileError(f"{path}: is missing")
    data = read_bytes(path)  # a file that cannot be read just now is not thereby damaged
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:

            def fetch(node: dict[str, Any]) -> Any:
                if node.keys() == {"$bytes"}:
                    return archive.read(node["$bytes"])
                if node.keys() == {"$array"}:
                    return _array_in(archive.read(node["$array"]))
                return node

            return dict(json.loads(archive.read(_INDEX), object_hook=fetch))
    except MemoryError:
        raise
    except Exception as error:
        raise DamagedFileError(f"{path}: is cut off or damaged ({summarize(error):.100})") from None
