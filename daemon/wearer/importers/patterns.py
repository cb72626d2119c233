"""Brace expansion for column names, and wildcard patterns for paths."""

import os
import re
from itertools import product
from math import prod
from pathlib import Path

from wearer.importers.header import MAX_COLUMNS
from wearer_models.core.channels import FACE_WEIGHTS, JOINTS, TONGUE_WEIGHTS
from wearer_models.core.errors import WearerError

LABEL_NAMES = ("user", "app", "role", "setting", "dominant_hand")
_PLACEHOLDERS = {"joint": JOINTS, "weight": FACE_WEIGHTS, "tongue": TONGUE_WEIGHTS}


def expand_braces(template: str) -> list[str]:
    """Return the Cartesian product of the brace groups in `template`. The last group varies fastest.

    >>> expand_braces("bone{0..1}.{x,y}")
    ['bone0.x', 'bone0.y', 'bone1.x', 'bone1.y']
    """
    choices: list[list[str]] = []
    for index, token in enumerate(re.split(r"\{([^{}]*)\}", template)):
        if index % 2 == 0:
            choices.append([token])
        elif match := re.fullmatch(r"([0-9]{1,3})\.\.([0-9]{1,3})", token):
            choices.append([str(number).zfill(len(match[1])) for number in range(int(match[1]), int(match[2]) + 1)])
        else:
            choices.append(list(_PLACEHOLDERS.get(token) or map(str.strip, token.split(","))))
    if prod(map(len, choices)) > MAX_COLUMNS:
        raise WearerError(f"{template!r} expands to more than {MAX_COLUMNS:,} columns")
    return ["".join(tokens) for tokens in product(*choices)]


def match_file_stem(path: Path, patterns: tuple[str, ...]) -> str | None:
    """Return the case-folded text that `*` captures in the first of `patterns` that matches `path.stem`, or None."""
    for pattern in patterns:
        if match := re.fullmatch("(.*)".join(map(re.escape, pattern.split("*"))), path.stem, re.IGNORECASE | re.DOTALL):
            return "".join(match.groups()).casefold()
    return None


class PathPattern:
    """Extracts labels from the end of a path. `*` matches within one path component, and `**` across components.

    >>> PathPattern("{user}/{app}_*.csv").extract_labels(Path("study/007/golf_day_2.csv"))
    {'user': '007', 'app': 'golf'}
    """

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        wildcards = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*"}
        tokens = re.split(r"(\{[^{}]*\}|\*\*/?|\*)", pattern.replace("\\", "/").removeprefix("./").lstrip("/"))
        names = [token[1:-1] for token in tokens[1::2] if token not in wildcards]
        if not names or not set(names) <= set(LABEL_NAMES):
            placeholders = ", ".join(f"{{{name}}}" for name in LABEL_NAMES)
            raise WearerError(f"the pattern {pattern!r} needs at least one of {placeholders}, and no other braces")
        regex = ""
        for index, token in enumerate(tokens):
            if index % 2 == 0:
                regex += re.escape(token)
            elif token in wildcards:
                regex += wildcards[token]
            else:
                regex += f"(?P={token[1:-1]})" if token in tokens[:index] else f"(?P<{token[1:-1]}>[^/]+?)"
        self._regex = re.compile(rf"(?:.*/)?{regex}(?:\.[^./]+)?", re.IGNORECASE | re.DOTALL)

    def extract_labels(self, path: Path) -> dict[str, str]:
        """Return the labels in `path`. Symbolic links are not resolved, since the link's name carries the labels."""
        if match := self._regex.fullmatch(Path(os.path.normpath(path.absolute())).as_posix()):
            return match.groupdict()
        raise WearerError(f"{path} does not match the pattern {self._pattern!r}, which must cover the end of the path")
