"""Walks files and directories, and groups the files into sources."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wearer.importers.diagnostics import format_layout_error, list_vectors
from wearer.importers.header import Header
from wearer.importers.layouts import Layout
from wearer.importers.matching import MatchedFile, UnmatchedFile, detect_format
from wearer.importers.patterns import match_file_stem
from wearer.importers.replays import REPLAY_PARSERS
from wearer.importers.sources import LoggerSource, ReplaySource, Source, TableSource
from wearer_models.core.errors import WearerError

_LOG_SUFFIXES = (".log", ".txt")
_SUFFIXES = (".csv", ".tsv", ".parquet", *REPLAY_PARSERS, *_LOG_SUFFIXES)


@dataclass
class DiscoveryResult:
    sources: list[Source] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    unmatched_files: list[UnmatchedFile] = field(default_factory=list)
    """The files in `errors` that need a new layout."""
    skipped_paths: list[Path] = field(default_factory=list)
    """Files without tracking data, such as questionnaires and button logs."""


def discover_sources(paths: Iterable[Path], layouts: Sequence[Layout]) -> DiscoveryResult:
    """Search `paths` recursively for recording tables and files that match one of `layouts`. No rows are parsed."""
    result = DiscoveryResult()
    groups: dict[tuple[Path, Layout, str | None], LoggerSource] = {}
    failures: list[tuple[Path, bool, UnmatchedFile | str]] = []
    for path, is_explicit in _list_files(paths, result.errors).items():
        try:
            detected = _detect_binary_source(path) or detect_format(path, layouts)
        except (WearerError, OSError) as error:
            failures.append((path, is_explicit, format_file_error(error)))
            continue
        except UnicodeEncodeError:
            failures.append((path, is_explicit, f"{path} cannot be opened in this locale; set PYTHONUTF8=1"))
            continue
        if isinstance(detected, TableSource | ReplaySource):
            result.sources.append(detected)
        elif isinstance(detected, Header):
            result.sources.append(TableSource(path, detected))
        elif isinstance(detected, UnmatchedFile):
            failures.append((path, is_explicit, detected))
        else:
            key = (path if detected.group_key is None else path.parent, detected.layout, detected.group_key)
            if key not in groups:
                result.sources.append(groups.setdefault(key, LoggerSource([])))
            groups[key].files.append(detected)

    layouts_by_directory: dict[Path, set[Layout]] = {}
    for source in groups.values():
        source.files.sort(key=_get_file_priority)
        layouts_by_directory.setdefault(source.path.parent, set()).add(source.files[0].layout)
    for path, is_explicit, cause in failures:
        sibling_layouts = layouts_by_directory.get(path.parent, set())
        # A partial import would leave a duplicate recording once this file is fixed and imported.
        incomplete = [
            groups[key]
            for layout in sibling_layouts
            for sensor in layout.sensors
            if (key := (path.parent, layout, match_file_stem(path, sensor.file_patterns))) in groups
        ]
        is_ignored = any(match_file_stem(path, layout.ignore_patterns) is not None for layout in sibling_layouts)
        if is_ignored or (not is_explicit and not incomplete and _is_unrelated_file(path, cause)):
            result.skipped_paths.append(path)
            continue
        result.unmatched_files += [cause] if isinstance(cause, UnmatchedFile) else []
        message = format_layout_error(cause) if isinstance(cause, UnmatchedFile) else cause
        result.errors.append(message + "; the other files of its recording were skipped too" * bool(incomplete))
        if incomplete:
            result.sources = [source for source in result.sources if source not in incomplete]
    _reject_misread_devices(result)
    return result


def format_file_error(error: WearerError | OSError) -> str:
    """Return the message of `error`, as `filename: cause` for an `OSError`."""
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def _list_files(paths: Iterable[Path], errors: list[str]) -> dict[Path, bool]:
    """Map each file under `paths` to whether `paths` names it explicitly. Append failures to `errors`."""
    files: dict[Path, bool] = {}
    for path in paths:
        if not path.is_dir():
            files[path] = True
        elif descendants := list(_walk_directory(path, errors)):
            files |= {file: files.get(file, False) for file in descendants}
        else:
            errors.append(f"{path} contains no {', '.join(_SUFFIXES)} files")
    return files


def _walk_directory(root: Path, errors: list[str]) -> Iterator[Path]:
    visited = set()
    for parent, directories, names in root.walk(True, lambda error: errors.append(format_file_error(error)), True):
        # Symbolic links are followed, but each directory is visited once.
        if (resolved := parent.resolve()) in visited:
            directories.clear()
            continue
        visited.add(resolved)
        directories[:] = sorted(name for name in directories if not name.startswith((".", "__MACOSX")))
        yield from (parent / name for name in sorted(names) if name.lower().endswith(_SUFFIXES) and name[0] != ".")


def _detect_binary_source(path: Path) -> TableSource | ReplaySource | None:
    if path.exists() and not path.is_file():
        raise WearerError(f"{path} is a pipe or a device; save its content as a file first")
    with path.open("rb") as file:
        if path.suffix.lower() == ".parquet" or file.read(4) == b"PAR1":
            return TableSource(path)
    return ReplaySource(path) if path.suffix.lower() in REPLAY_PARSERS else None


def _reject_misread_devices(result: DiscoveryResult) -> None:
    """Replace with an error each group of per-device files that a layout without `file` keys would read as heads."""
    groups: dict[tuple[Path, str], dict[str, LoggerSource]] = {}
    for source in result.sources:
        if isinstance(source, LoggerSource) and (name := source.files[0].parse_head_file_name()):
            groups.setdefault(name.group_key, {})[name.sensor] = source
    rejected_paths = set()
    for sources in groups.values():
        if "head" in sources and (others := [source.path.name for name, source in sources.items() if name != "head"]):
            head = sources["head"]
            rejected_paths |= {source.path for source in sources.values()}
            result.errors.append(
                f"{head.path}: the layout {head.format_name} would also read {' and '.join(others)} as the head; "
                "give each sensor a `file` pattern"
            )
    result.sources = [source for source in result.sources if source.path not in rejected_paths]


def _get_file_priority(file: MatchedFile) -> tuple[bool, int]:
    """Return the sort key of `file`. Row filters sort first, as they identify a sensor more reliably than names."""
    return not file.sensors[0].row_filter, file.layout.sensors.index(file.sensors[0])


def _is_unrelated_file(path: Path, cause: UnmatchedFile | str) -> bool:
    """Return whether the file at `path` has no tracking data, as opposed to invalid data or an unknown layout."""
    if isinstance(cause, UnmatchedFile) and (cause.mismatch or list_vectors(cause)):
        return False
    is_table = isinstance(cause, UnmatchedFile) and cause.header is not None and len(cause.header.raw_names) > 1
    return is_table or path.suffix.lower() in _LOG_SUFFIXES
