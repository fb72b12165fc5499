"""From a path to bytes in UTF-8: compression, encodings and the limits on size."""

import codecs
import io
import re
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from pacexp._core.errors import InputError
from pacexp._core.memory import free_host_memory
from pacexp.data.reading.options import WHAT_IS_READ

#: The largest file, once unpacked, and the most cells that are read.
MOST_BYTES = 2 * 10**9
MOST_CELLS = 200 * 10**6
_MEMORY_PER_BYTE = 4
_BLOCK_BYTES = 2**24

# UTF-32's little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CODE_PAGES = [*(f"cp{number}" for number in range(1250, 1258)), "cp932", "cp949", "gb18030", "big5"]


def require_bytes(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"it holds more than the limit of {MOST_BYTES / 1e9:g} GB; save a random sample")
    if (needed := _MEMORY_PER_BYTE * size) > (free := free_host_memory()):
        raise InputError(f"reading it needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free")


def require_cells(rows: int, columns: int) -> None:
    if rows * columns > MOST_CELLS:
        raise InputError(
            f"{rows:,} rows by {columns:,} columns pass the limit of {MOST_CELLS:,} cells; "
            "use a random sample"
        )


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is compressed. Its extension plays no part."""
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


def _read_within_limit(file: BinaryIO) -> bytes:
    content = io.BytesIO()
    while block := file.read(_BLOCK_BYTES):
        content.write(block)
        require_bytes(content.tell())
    return content.getvalue()


def as_utf8(content: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The content in UTF-8, with plain line ends and no byte-order mark, and its encoding in words."""
    # No library decides this: chardet and charset-normalizer each misread ordinary Western files
    # ("España", "año") that these rules read.
    name = encoding or _evident_encoding(content)
    said = name
    if name is None:
        name = _likeliest_code_page(content)
        said = f"{name} (a guess; encoding= settles it)"
    if name != "utf-8" or not content.isascii():
        try:
            content = content.decode(name).removeprefix("\ufeff").encode()
        except UnicodeError as error:
            raise InputError(f"it is not valid {name} ({error}); name its encoding with encoding=") from error
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head := content[:4096])) > len(head) / 50:
        raise InputError(f"it is not a table in text; {WHAT_IS_READ}")
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\0", b"")
    # Old Windows tools end a file with Ctrl-Z.
    return content.removesuffix(b"\x1a"), str(said)


def _evident_encoding(content: bytes) -> str | None:
    for mark, name in _MARKS.items():
        if content.startswith(mark):
            return name
    head = content[:4096]
    for name, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > len(high_bytes) / 2:
            return name
    try:
        content.isascii() or content.decode()
    except UnicodeDecodeError:
        return None
    return "utf-8"


def _likeliest_code_page(content: bytes) -> str:
    start = next(re.finditer(rb"[\x80-\xff]", content)).start()
    sample = content[content.rfind(b"\n", 0, start) + 1 : start + 2**16]
    # Western text has its accents one or two at a time, which is too little for a statistical guess.
    if re.search(rb"[\x80-\xff]{3}", sample):
        from charset_normalizer import from_bytes

        words = re.findall(rb"[^\n,;\t\"]*[\x80-\xff][^\n,;\t\"]*", sample[: sample.rfind(b"\n")][:8192])
        if (best := from_bytes(b" ".join(words), cp_isolation=_CODE_PAGES).best()) is not None:
            return best.encoding
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", content) else "cp1252"
