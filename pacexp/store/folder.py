"""Write a run folder's tables and run.json atomically, and read them back."""

import hashlib
import io
import json
import platform
import re
import shutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, partial
from importlib import metadata
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from pacexp._core.errors import InputError
from pacexp._core.summary import summarise
from pacexp.store import models
from pacexp.store.data import ResultData
from pacexp.store.layout import Figure

FORMAT_VERSION = 1

_PACKAGES = ("pacexp", "torch", "numpy", "scipy", "pandas", "numba", "hydra-core", "tensorboard")
# A spreadsheet would run a cell that starts with one of these. The quote is listed so that it can be undone.
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r'])")
_NEVER_MISSING = ("reason", "audited")


def write_atomically(path: Path, write: Callable[[Path], Any]) -> None:
    """Call `write` on a temporary file and rename it, so that `path` never holds half of the content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        write(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    write_atomically(path, lambda temporary: temporary.write_bytes(content))


def _as_json(value: Any) -> bytes:
    def plain(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return (json.dumps(value, indent=2, ensure_ascii=False, default=plain) + "\n").encode(errors="replace")


@cache
def source_digest() -> str:
    """Return a digest of pacexp's own source, which tells apart even two commits of one version number."""
    digest = hashlib.blake2b(digest_size=8)
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _column_types(table: pd.DataFrame) -> dict[str, str]:
    kinds = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}
    return {str(name): kinds.get(dtype.kind, "str") for name, dtype in table.infer_objects().dtypes.items()}


def as_csv(table: pd.DataFrame) -> bytes:
    """Return the table as CSV, with a quote before any text that a spreadsheet would run as a formula."""

    def inert(cell: Any) -> Any:
        return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell

    text = {name: table[name].map(inert) for name, kind in _column_types(table).items() if kind == "str"}
    return table.assign(**text).to_csv(index=False, lineterminator="\n").encode(errors="replace")


def _read_csv(content: bytes, types: dict[str, str], rows: int = 0) -> pd.DataFrame:
    """Undo `as_csv`. Raises `ValueError` if the content is cut short or has fewer than `rows` rows."""
    if not content.endswith(b"\n"):
        raise ValueError("it is cut short")
    # Python's own parser restores every float exactly, which that of some pandas versions does not.
    floats = {name: lambda cell: float(cell or "nan") for name, kind in types.items() if kind == "float64"}
    others = {name: kind for name, kind in types.items() if name not in floats}
    table = pd.read_csv(
        io.BytesIO(content), dtype=others, converters=floats, keep_default_na=False, na_values=[""]
    )
    if len(table) < rows:
        raise ValueError(f"it has {len(table):,} of its {rows:,} rows")
    for name in table.columns.intersection([name for name, kind in types.items() if kind == "str"]):
        table[name] = table[name].str.removeprefix("'")
    return table.fillna({name: "" for name in _NEVER_MISSING if types.get(name) == "str"})


def is_from_another_version(record: dict[str, Any]) -> bool:
    return bool(record["source_digest"] != source_digest())


def write_summaries(result: ResultData, folder: Path) -> None:
    write_bytes(folder / "summary.csv", as_csv(result.summary))
    write_bytes(folder / "audit.csv", as_csv(result.audit))


def _write_models(result: ResultData, folder: Path) -> None:
    """Write the kept models' files that the folder lacks. A file's name stands for its content."""
    for name in models.file_names(result.tables):
        file, path = result.model_files[name], folder / models.FOLDER / name
        if isinstance(file, Path):
            # The folder that was loaded may have been cleared of its models, and so then is the copy.
            if file.exists():
                write_atomically(path, partial(shutil.copyfile, file))
        elif not path.exists() or path.stat().st_size != len(file):
            write_bytes(path, file)


def delete_unlisted_models(result: ResultData, folder: Path) -> None:
    """Delete the files of models that an earlier attempt kept and this one trained again."""
    if listed := set(models.file_names(result.tables)):
        for path in (folder / models.FOLDER).glob("*.npz"):
            if path.name not in listed and models.is_file_name(path.name):
                path.unlink()


def write_tables(result: ResultData, folder: Path) -> None:
    _write_models(result, folder)
    write_atomically(folder / "trials.parquet", lambda path: result.trials.to_parquet(path, index=False))
    write_summaries(result, folder)
    for name, table in result.tables.items():
        write_bytes(folder / "tables" / f"{name}.parquet", table.to_parquet(index=False))
    for name, document in result.documents.items():
        write_bytes(folder / f"{name}.json", _as_json(document))
    for name, content in result.files.items():
        write_bytes(folder / name, content)


def write_record(result: ResultData, folder: Path) -> None:
    """Write run.json. It goes last, so that it never promises more than the folder holds."""
    record: dict[str, Any] = {"format_version": FORMAT_VERSION, "finished": result.finished}
    record |= {"config": None, "device": None, "versions": _versions(), "source_digest": source_digest()}
    record |= result.info
    contents = {
        "columns": {"summary": _column_types(result.summary), "audit": _column_types(result.audit)},
        "rows": {"summary": len(result.summary), "audit": len(result.audit)},
        "sizes": {name: len(content) for name, content in result.files.items()},
        "tables": list(result.tables),
        "documents": list(result.documents),
        "files": list(result.files),
        "figures": [asdict(figure) for figure in result.figures],
        "notes": result.notes,
    }
    write_bytes(folder / "run.json", _as_json(record | {"contents": contents}))


def read_record(folder: Path) -> dict[str, Any]:
    """Return the content of run.json, in today's form."""
    try:
        record = json.loads((folder / "run.json").read_text(encoding="utf-8"))
        version = int(record["format_version"])
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} is not a run folder: it has no run.json") from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / 'run.json'} is damaged: {error!r}") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}; this pacexp reads up to {FORMAT_VERSION}, so upgrade it"
        )
    return _upgraded(record)


def _upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """Fill in what older releases did not write. Every migration of run.json belongs here."""
    # No release up to 1.1 recorded its source, and 1.0 recorded no lengths by which to notice a cut file.
    record.setdefault("source_digest", None)
    if isinstance(record.get("contents"), dict):
        record["contents"] = {"rows": {"summary": 0, "audit": 0}, "sizes": {}} | record["contents"]
    return record


class DamagedRun(InputError):
    """A file of a run is missing or cut short, and cannot be made again from the others."""


def _read(folder: Path, name: str, parse: Callable[[bytes], Any], size: int = 0) -> Any:
    """Parse one file of a run, which must have at least `size` bytes."""
    if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
        raise InputError(f"{folder / 'run.json'} names {name}, which is outside its folder")
    try:
        if len(content := (folder / name).read_bytes()) < size:
            raise ValueError(f"it has {len(content):,} of its {size:,} bytes")
        return parse(content)
    except (OSError, ValueError) as error:
        raise DamagedRun(
            f"the run folder {folder} is damaged: {name} cannot be read ({error}). "
            f"If the command line made it, resume={folder} runs it again"
        ) from error


def _read_parquet(content: bytes) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(content))


def _read_counted_csv(folder: Path, name: str, contents: dict[str, Any], finished: bool) -> pd.DataFrame:
    # The record of an unfinished run may be older than its tables, so its row counts prove nothing.
    rows = contents["rows"][name] if finished else 0
    return _read(folder, f"{name}.csv", lambda content: _read_csv(content, contents["columns"][name], rows))


def _with_summary(run: ResultData, folder: Path, contents: dict[str, Any]) -> ResultData:
    """Add summary.csv to the run. If that file is damaged, rebuild the summary from the trials."""
    types, rows = contents["columns"]["summary"], contents["rows"]["summary"]
    keys = list(types)[: list(types).index("loss")]
    try:
        return replace(run, summary=_read_counted_csv(folder, "summary", contents, run.finished))
    except DamagedRun:
        # A decomposition of the risk has rows, such as the variance, that no single trial has.
        if run.trials.empty or "decomposition" in run.tables or not {"trial", *keys} <= set(run.trials):
            raise
        summary = summarise(run.trials, keys)
        if run.finished and rows not in (0, len(summary)):
            raise
    note = f"summary.csv in {folder} is damaged, so the summary was rebuilt from trials.parquet."
    warnings.warn(note, stacklevel=4)
    return replace(run, summary=_read_csv(as_csv(summary), types), notes=[*run.notes, note])


def read_run(folder: Path) -> ResultData:
    """Return all that a run folder holds. A file that is missing or cut short raises `DamagedRun`."""
    info = read_record(folder)
    try:
        _, contents, finished = (info.pop(key) for key in ("format_version", "contents", "finished"))
        sizes = contents["sizes"]
        run = ResultData(
            tables={
                name: _read(folder, f"tables/{name}.parquet", _read_parquet) for name in contents["tables"]
            },
            documents={name: _read(folder, f"{name}.json", json.loads) for name in contents["documents"]},
            files={name: _read(folder, name, bytes, sizes.get(name, 0)) for name in contents["files"]},
            figures=[Figure.of(figure) for figure in contents["figures"]],
            notes=contents["notes"],
            info=info,
            finished=finished,
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / 'run.json'} is damaged: {error!r}") from error
    kept = folder.absolute() / models.FOLDER
    run = replace(run, model_files={name: kept / name for name in models.file_names(run.tables)})
    # A run writes its first record before any table, so an unfinished one may lack them.
    if finished or (folder / "trials.parquet").exists():
        run = replace(run, trials=_read(folder, "trials.parquet", _read_parquet))
    if finished or (folder / "summary.csv").exists():
        run = _with_summary(run, folder, contents)
    if finished or (folder / "audit.csv").exists():
        run = replace(run, audit=_read_counted_csv(folder, "audit", contents, finished))
    return run
