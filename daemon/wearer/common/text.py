"""Validation, escaping and formatting of text."""

import unicodedata

from wearer_models.core.errors import WearerError

MAX_TEXT_LENGTH = 200
"""The maximum number of characters in a stored name or tag."""

# Persian, Indic scripts and emoji need the two zero-width joiners. The other two are spaces.
_ALLOWED_UNPRINTABLE = "\u200c\u200d\u00a0\u3000"


def escape_unprintable(text: object) -> str:
    r"""Return `str(text)` with control characters replaced by escape sequences, so that no terminal interprets them.

    >>> print(escape_unprintable("Zoë\x1b[2J"))
    Zoë\x1b[2J
    """
    return "".join(c if c.isprintable() or c in _ALLOWED_UNPRINTABLE else ascii(c)[1:-1] for c in str(text))


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def normalize_text(text: str, description: str) -> str:
    """Return `text` in NFC with its whitespace collapsed. `description` names the value in error messages."""
    normalized = " ".join(unicodedata.normalize("NFC", text).split())
    if not 0 < len(normalized) <= MAX_TEXT_LENGTH:
        raise WearerError(f"{description} must have 1 to {MAX_TEXT_LENGTH} characters, not {len(normalized)}")
    if any(unicodedata.category(c) == "Cs" for c in normalized):
        raise WearerError(f"{description} is not valid text: {normalized!a}")
    return normalized


def fold_name(name: str) -> str:
    """Return a key for comparing `name` that ignores case, whitespace and Unicode compatibility forms.

    >>> fold_name("ANNA ") == fold_name("anna")
    True
    """
    return unicodedata.normalize("NFKC", normalize_text(name, "a name")).casefold()


def format_duration(duration_s: float) -> str:
    """Format `duration_s` as M:SS or H:MM:SS.

    >>> format_duration(75.2), format_duration(3700)
    ('1:15', '1:01:40')
    """
    total_minutes, seconds = divmod(round(duration_s), 60)
    hours, minutes = divmod(total_minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


def format_size(byte_count: int) -> str:
    """Format `byte_count` in decimal MB or GB."""
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.1f} MB"
