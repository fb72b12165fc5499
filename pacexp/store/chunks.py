"""Keep an unfinished run's chunks of trials on disk, so that a resumed run need not compute them again."""

import io
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np

from pacexp.store.folder import source_digest, write_bytes

_FILE_NAME = re.compile(r"(0|[1-9]\d*)-([1-9]\d*)\.npz")


class ChunkFiles:
    """The files KEY/START-STOP.npz in `folder`, each with the trials from START to STOP of the job KEY.

    A file is stamped with its own name and with the digest of pacexp's source. One that is damaged or
    renamed, or that any other version of pacexp wrote, is ignored, so old and new numbers never mix.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._source = source_digest()

    def spans(self, key: str) -> dict[int, int]:
        """Map the start of each usable chunk of a job to its stop."""
        names = (_FILE_NAME.fullmatch(path.name) for path in (self.folder / key).glob("*"))
        spans = [(int(name[1]), int(name[2])) for name in names if name]
        return {start: stop for start, stop in spans if self._is_usable(key, start, stop)}

    def read(self, key: str, start: int, stop: int) -> dict[str, np.ndarray]:
        with np.load(self._path(key, start, stop)) as archive:
            return dict(archive)

    def write(self, key: str, start: int, stop: int, arrays: dict[str, np.ndarray]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)  # type: ignore[arg-type]
        with zipfile.ZipFile(buffer, "a") as archive:
            archive.comment = self._stamp(key, start, stop)
        write_bytes(self._path(key, start, stop), buffer.getvalue())

    def delete(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _path(self, key: str, start: int, stop: int) -> Path:
        return self.folder / key / f"{start}-{stop}.npz"

    def _stamp(self, key: str, start: int, stop: int) -> bytes:
        return f"{self._source} {key} {start}-{stop}".encode()

    def _is_usable(self, key: str, start: int, stop: int) -> bool:
        try:
            with zipfile.ZipFile(self._path(key, start, stop)) as archive:
                return archive.comment == self._stamp(key, start, stop) and archive.testzip() is None
        except Exception:  # zipfile has many ways to refuse garbage.
            return False
