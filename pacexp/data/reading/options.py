"""Check the options for reading a table, and match the names and values that a user types."""

import codecs
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from pacexp._core.errors import InputError, require_choice, require_int
from pacexp._core.fields import set_fields
from pacexp._core.wording import listed, quoted

WHITESPACE = " "
SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "whitespace": WHITESPACE}
DECIMALS = {"point": ".", "comma": ","}
FORMATS = {
    "text": "delimited text",
    "xlsx": "xlsx",
    "parquet": "Parquet",
    "libsvm": "LIBSVM",
    "arff": "ARFF",
    "jsonl": "JSON Lines",
    "npy": "NumPy",
    "npz": "NumPy",
}
WHAT_IS_READ = (
    "pacexp reads delimited text, xlsx and Parquet, and by the file's name or format= also "
    "libsvm, arff, jsonl, npy and npz"
)


def as_tuple(values: Any) -> tuple[Any, ...]:
    if values is None:
        return ()
    return tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)


def entries(values: Any, is_known: Callable[[Any], bool]) -> list[Any]:
    """Return the values as a list. Text such as "[6, 7]" or "6,7" is split, unless it is a known value."""
    found: list[Any] = []
    for value in as_tuple(values):
        if isinstance(value, str) and not is_known(value):
            inner = value.strip().removeprefix("[").removesuffix("]")
            found += [part.strip().strip("'\"") for part in inner.split(",")]
        else:
            found.append(value)
    return found


def as_typed(key: str, values: Sequence[str]) -> str:
    """Spell an option for a message, as in text=ticket or text=['ticket no','boat']."""
    spelt = [value if re.fullmatch(r"[A-Za-z]\w*", value) else repr(value) for value in values]
    return f"{key}={spelt[0]}" if len(spelt) == 1 else f"{key}=[{','.join(spelt)}]"


def tidy(text: Any) -> str:
    """Remove stray spaces, and put each accent in its composed form."""
    return " ".join(unicodedata.normalize("NFC", str(text)).replace("\0", "").split())


def folded(text: Any) -> str:
    """Set aside letter case, letter width and a closing full stop, so that text can be compared."""
    plain = unicodedata.normalize("NFKC", tidy(text)).casefold()
    return plain.rstrip(".") or plain


def unquoted(text: str) -> str:
    """Remove single quotes around text. Predictors of release 1.0 kept those of their file."""
    return text[1:-1].replace("''", "'") if len(text) > 2 and text[0] == text[-1] == "'" else text


def find_column(key: str, wanted: Any, names: Sequence[str]) -> str:
    """Find a column by its name in any letter case, or by its position: 1 is the first, -1 the last."""
    for form in (tidy, folded, lambda name: folded(unquoted(str(name)))):
        if len(matches := [name for name in names if form(name) == form(wanted)]) == 1:
            return matches[0]
    text = tidy(wanted)
    if text.removeprefix("-").isdecimal() and 1 <= abs(position := int(text)) <= len(names):
        return names[position - (position > 0)]
    raise InputError(
        f"{key}: no one column is named {quoted(wanted)}. Give a position from 1 to {len(names)}, "
        f"or one of {listed(names)}"
    )


def find_columns(key: str, wanted: Any, names: Sequence[str]) -> list[str]:
    known = set(map(folded, names)) if as_tuple(wanted) else set()
    return [find_column(key, each, names) for each in entries(wanted, lambda name: folded(name) in known)]


class ReadKeywords(TypedDict, total=False):
    """Types the `**keywords` of a function that takes the options of `read_table`."""

    separator: str | None
    decimal: str | None
    encoding: str | None
    header: bool | int | None
    sheet: str | int | None
    skip: Sequence[int]
    missing: Sequence[str]
    text: Sequence[str | int]
    ignore: Sequence[str | int]
    match_case: bool | None
    format: str | None


@dataclass(frozen=True)
class ReadOptions:
    """Holds the keywords of `read_table`, which documents them, each checked and in one spelling."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | int | None = None
    sheet: str | int | None = None
    skip: Sequence[int] = ()
    missing: Sequence[str] = ()
    text: Sequence[str | int] = ()
    ignore: Sequence[str | int] = ()
    match_case: bool | None = None
    format: str | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "ReadOptions":
        """Take the reading options from a function's arguments, and pass over the others."""
        return cls(**{each.name: arguments[each.name] for each in fields(cls) if each.name in arguments})

    @classmethod
    def split(cls, keywords: Mapping[str, Any]) -> tuple["ReadOptions", dict[str, Any]]:
        """Return the reading options among the keywords, and the other keywords."""
        names = ReadKeywords.__annotations__
        return cls.among(keywords), {key: value for key, value in keywords.items() if key not in names}

    def __post_init__(self) -> None:
        names = SEPARATORS | {"space": WHITESPACE, "\\t": "\t"}
        separator = None if self.separator is None else names.get(str(self.separator), str(self.separator))
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n\0'):
            raise InputError(
                f"separator must be one ASCII character or one of {', '.join(SEPARATORS)}, "
                f"not {self.separator!r}"
            )
        decimal = None if self.decimal is None else DECIMALS.get(str(self.decimal), str(self.decimal))
        if decimal not in (None, *DECIMALS.values()):
            raise InputError(f"decimal must be point or comma, not {self.decimal!r}")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(str(self.encoding)).name)
            except LookupError:
                raise InputError(
                    f"encoding must name one such as utf-8, utf-16 or cp1252, not {self.encoding!r}"
                ) from None
        if self.header is not None and not isinstance(self.header, bool):
            set_fields(self, header=require_int("header, unless it is true or false,", self.header))
        if not isinstance(self.match_case, bool | None):
            raise InputError(f"match_case must be true or false, not {self.match_case!r}")
        form = None if self.format is None else str(self.format).lower()
        if form is not None:
            form = {"csv": "text", "tsv": "text", "svmlight": "libsvm", "ndjson": "jsonl"}.get(form, form)
            require_choice("format", form, FORMATS)
        set_fields(
            self,
            format=form,
            separator=separator,
            decimal=decimal,
            encoding=None if self.encoding is None else str(self.encoding),
            skip=tuple(require_int("each row in skip", row) for row in as_tuple(self.skip)),
            missing=tuple(map(str, entries(self.missing, lambda text: text[:1] + text[-1:] != "[]"))),
            text=as_tuple(self.text),
            ignore=as_tuple(self.ignore),
        )
