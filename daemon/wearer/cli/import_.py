"""`wearer import`"""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wearer.cli.terminal import TerminalProgress, open_archive, print_diagnostic, print_result
from wearer.common.home import Home
from wearer.common.text import normalize_text
from wearer_models.core.errors import WearerError
lazy from wearer.importers.diagnostics import generate_layout_template
lazy from wearer.importers.discovery import DiscoveryResult
lazy from wearer.importers.layouts import load_layouts, resolve_layout
lazy from wearer.importers.manifest import parse_role, read_manifest
lazy from wearer.importers.patterns import PathPattern
lazy from wearer.services.import_ import BatchImporter, ImportResult


def run_command(
    paths: Annotated[
        list[Path] | None, Argument(help="Tables, loggers' files, replays, or directories of them.")
    ] = None,
    user: Annotated[str | None, Option(help="Who wore the headset.")] = None,
    app: Annotated[str | None, Option(help="The app that was running.")] = None,
    role: Annotated[str | None, Option(help="enrol, or test to exclude the recordings from training.")] = None,
    manifest: Annotated[Path | None, Option(help="A CSV file with the columns file and user.")] = None,
    pattern: Annotated[str | None, Option(help="Take labels from each path's end, like '{user}/{app}_*.csv'.")] = None,
    layout: Annotated[str | None, Option(help="A layout's TOML file or name, instead of auto-detection.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Read everything and show the labels; store nothing.")] = False,
    allow_implausible: Annotated[
        bool, Option("--allow-implausible", help="Store motion that fails the plausibility check, with a warning.")
    ] = False,
) -> None:
    """Add recordings to the archive. Duplicates are not stored again."""
    if not paths and not manifest:
        raise WearerError("nothing to import; give files or directories, or --manifest")
    home = Home()
    labels = {
        "user": None if user is None else normalize_text(user, "a name"),
        "app": app and normalize_text(app, "the app"),
        "role": role and parse_role(role),
    }
    layouts = [resolve_layout(layout, home.layouts)] if layout else load_layouts(home.layouts)
    path_pattern = PathPattern(pattern) if pattern else None
    importer = BatchImporter(layouts, labels, path_pattern, TerminalProgress(), is_strict=not allow_implausible)
    importer.add_manifest(read_manifest(manifest) if manifest else [])
    importer.add_paths(paths or [])

    new_count = duplicate_count = error_count = 0
    with nullcontext() if dry_run else open_archive(home) as archive:
        for result in importer.import_recordings(archive):
            if isinstance(result, WearerError):
                error_count += 1
                print_diagnostic(f"wearer: {result}")
            else:
                new_count, duplicate_count = new_count + result.is_new, duplicate_count + (not result.is_new)
                print_result(_format_result(result))
    _print_unread_files([discovery for discovery, _ in importer.discoveries])

    summary = f"{new_count} recording{'s' * (new_count != 1)} {'would be ' * dry_run}imported"
    summary += f", {duplicate_count} already stored" * bool(duplicate_count)
    if error_count:
        raise WearerError(f"{summary}; {error_count} could not be read")
    if not new_count + duplicate_count:
        raise WearerError("found no recordings to import")
    print_diagnostic(summary)


def _format_result(result: ImportResult) -> str:
    status = "imported" if result.is_new else "already stored"
    outcome = f"{status} {result.recording_id}" if result.recording_id else "would import"
    details = [result.user or "unlabelled", result.app, f"{result.sample_count:,} samples", result.source.format_name]
    return f"{outcome} ({', '.join(filter(None, details))}) from {result.source}"


def _print_unread_files(discoveries: list[DiscoveryResult]) -> None:
    """List the skipped files of `discoveries`, and print a layout template for the unmatched files."""
    if counts := Counter(path.name for discovery in discoveries for path in discovery.skipped_paths).most_common():
        names = ", ".join(name + f" ({count})" * (count > 1) for name, count in counts[:8])
        suffix = f" and {len(counts) - 8} other names" * (len(counts) > 8)
        print_diagnostic(f"Skipped files without tracking data: {names}{suffix}")
    if template := generate_layout_template([file for discovery in discoveries for file in discovery.unmatched_files]):
        file, lines = template
        print_diagnostic(f"To map {file.path.name}, save this as my-logger.toml, check it and fill in each ?,")
        print_diagnostic("then add --layout my-logger.toml:")
        for line in lines:
            print_diagnostic(f"    {line}")
