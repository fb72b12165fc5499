"""Where the names that a stored file may mention are defined today."""

#: Pickled predictors and stored configs name things by their module, or by module and attribute.
_MOVED = {
    "pacexp.errors": "pacexp._core.errors",
    "pacexp.protocols.deep": "pacexp.certificates.deep",
    "pacexp.reading": "pacexp.data.reading",
}


def current_name(dotted: str) -> str:
    """Return today's dotted name for one that a release may have stored. The longest known prefix wins."""
    moved = [old for old in _MOVED if f"{dotted}.".startswith(f"{old}.")]
    if not moved:
        return dotted
    old = max(moved, key=len)
    return _MOVED[old] + dotted.removeprefix(old)
