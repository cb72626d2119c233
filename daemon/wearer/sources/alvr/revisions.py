"""The ALVR revisions that the tap supports. Each is defined by a directory in hooks/alvr/."""

import hashlib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from wearer.common.resources import get_resource_directory

# Every inserted line has this suffix, so it can be removed whichever version of Wearer inserted it.
_INSERTED_LINE = re.compile(rb"^.* (?://|#) wearer hook\r?\n", re.MULTILINE)
_COMMENT_OR_WHITESPACE = re.compile(rb"//.*|\s")


def remove_patch(content: bytes) -> bytes:
    return _INSERTED_LINE.sub(b"", content)


@dataclass(frozen=True)
class Region:
    """Lines of an ALVR file that the tap depends on: a type that it reads, or the code at an attachment point."""

    file: str
    start: str
    """The prefix, after indentation, of the first line. Exactly one line of `file` must have it."""
    end: str = ""
    """The prefix of the last line, which is the first such line from `start` on. If empty, the region is one line."""
    sha256: str = ""
    """The expected result of `compute_digest`. If empty, only `start` and `end` must match."""
    insertion: str = ""
    """The line to insert before the region's last line."""

    def find_line_range(self, content: bytes) -> range | None:
        lines = [line.lstrip() for line in content.splitlines()]
        starts = [index for index, line in enumerate(lines) if line.startswith(self.start.encode())]
        if len(starts) != 1:
            return None
        ends = (index for index in range(starts[0], len(lines)) if lines[index].startswith(self.end.encode()))
        return next((range(starts[0], end + 1) for end in ends), None)

    def compute_digest(self, content: bytes) -> str | None:
        """Return the SHA-256 digest of the region without comments and whitespace, or None if it is not found."""
        if (line_range := self.find_line_range(content)) is None:
            return None
        code = b"\n".join(content.splitlines()[line_range.start : line_range.stop])
        return hashlib.sha256(_COMMENT_OR_WHITESPACE.sub(b"", code)).hexdigest()

    def is_unchanged(self, content: bytes) -> bool:
        digest = self.compute_digest(content)
        return digest is not None and self.sha256 in ("", digest)


@dataclass(frozen=True)
class Revision:
    directory: Path
    regions: list[Region]

    @classmethod
    def from_file(cls, path: Path) -> Revision:
        tables = tomllib.loads(path.read_text(encoding="utf-8"))
        return cls(path.parent, [Region(file, **fields) for file, regions in tables.items() for fields in regions])

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def git_ref(self) -> str:
        return self.name.removeprefix("master-")

    def find_changed_regions(self, unpatched_files: Mapping[str, bytes]) -> list[Region]:
        """Return the regions that are missing from `unpatched_files`, ambiguous or different."""
        return [region for region in self.regions if not region.is_unchanged(unpatched_files.get(region.file, b""))]

    def apply_patch(self, unpatched_files: Mapping[str, bytes]) -> dict[str, bytes]:
        """Return `unpatched_files` with each insertion, in the indentation and line ending of the line after it."""
        files = dict(unpatched_files)
        for region in self.regions:
            if region.insertion and (line_range := region.find_line_range(files[region.file])):
                lines = files[region.file].splitlines(keepends=True)
                anchor = lines[line_range[-1]]
                indentation = anchor.removesuffix(anchor.lstrip())
                line_ending = b"\r\n" if anchor.endswith(b"\r\n") else b"\n"
                suffix = b" # wearer hook" if region.file.endswith(".toml") else b" // wearer hook"
                lines.insert(line_range[-1], indentation + region.insertion.encode() + suffix + line_ending)
                files[region.file] = b"".join(lines)
        return files


def load_revisions() -> list[Revision]:
    """Return the supported revisions, the stable release first."""
    paths = sorted((get_resource_directory("hooks") / "alvr").glob("*/regions.toml"), reverse=True)
    return [Revision.from_file(path) for path in paths]
