"""Unpack and decode a file, within the limits on its size."""

import io
import zipfile
from pathlib import Path
from typing import IO

from xopen import xopen

from pacexp._core.errors import InputError
from pacexp._core.memory import free_host_memory, require_room
from pacexp._core.wording import listed
from pacexp.data.reading.options import WHAT_IS_READ

#: The largest file, once unpacked, and the most cells that are read.
MOST_BYTES = 2 * 10**9
MOST_CELLS = 200 * 10**6
_MEMORY_PER_BYTE = 4
_BLOCK_BYTES = 2**24
#: Each further code page makes chardet misread more files.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1251", "cp932", "gb18030"),
)


def require_bytes(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"it holds more than the limit of {MOST_BYTES / 1e9:g} GB; save a random sample")
    require_room("reading it", _MEMORY_PER_BYTE * size, free_host_memory())


def unpacked_size(archive: Path | IO[bytes]) -> int:
    """Return the bytes in a zip, npz or xlsx file's members, from its directory and without unpacking."""
    with zipfile.ZipFile(archive) as opened:
        return sum(member.file_size for member in opened.infolist())


def require_room_to_unpack(path: Path) -> None:
    """Refuse an npz file whose arrays exceed the free memory. The limits on a table do not apply."""
    require_room(f"unpacking {path}", unpacked_size(path), free_host_memory())


def require_cells(rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS:
        raise InputError(
            f"{rows:,} rows by {columns:,} columns pass the limit of {MOST_CELLS:,} cells; "
            "use a random sample"
        )


def read_bytes(path: Path) -> bytes:
    """Return a file's content, decompressed if it begins as gzip, bzip2, xz or zstd does."""
    try:
        require_bytes(path.stat().st_size)
        with path.open("rb") as file:
            stored = io.BytesIO(file.read() if path.is_file() else _read_within_limit(file))
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from error
    try:
        with xopen(stored, "rb", threads=0) as file:
            return stored.getvalue() if file is stored else _read_within_limit(file)
    except InputError:
        raise
    except Exception as error:  # Each of xopen's decompressors has exceptions of its own.
        raise InputError(f"this compressed file is damaged or cut short: {error}") from error


def _read_within_limit(file: IO[bytes]) -> bytes:
    content = io.BytesIO()
    while block := file.read(_BLOCK_BYTES):
        content.write(block)
        require_bytes(content.tell())
    return content.getvalue()


def unzipped(name: str, content: bytes) -> tuple[str, bytes]:
    """Return the name and content of the one file in a zip archive. A workbook is returned as it is."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if "[Content_Types].xml" in archive.namelist():
                return name, content
            # macOS adds hidden files of its own.
            names = [each for each in archive.namelist() if each[-1] != "/" and Path(each).name[:1] != "."]
            if len(names) != 1:
                raise InputError(f"it is an archive of {listed(names)}; unpack the table. {WHAT_IS_READ}")
            require_bytes(archive.getinfo(names[0]).file_size)
            return names[0], archive.read(names[0])
    except InputError:
        raise
    except Exception as error:  # Each of zipfile's decompressors has exceptions of its own.
        raise InputError(f"it is not a sound xlsx workbook or zip archive: {error}") from error


def as_utf8(content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """Return the content in UTF-8, with plain line ends and no byte-order mark, and name its encoding."""
    import chardet  # It is slow to import, and most runs read no file.

    # Old Windows tools end a file with Ctrl-Z.
    content = content.removesuffix(b"\x1a")
    name = (
        encoding
        or chardet.detect(
            content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
    )
    if name is None:
        raise InputError(f"it is not a table in text, unless encoding= can decode it; {WHAT_IS_READ}")
    said = name = "utf-8" if name == "ascii" else name
    if encoding is None and not name.startswith("utf"):
        said += " (a guess; encoding= settles it)"
    if name != "utf-8" or not content.isascii():
        try:
            content = content.decode(name).removeprefix("\ufeff").removesuffix("\x1a").encode()
        except UnicodeError as error:
            raise InputError(f"it is not valid {name} ({error}); name its encoding with encoding=") from error
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\0", b""), said
