"""Installs the tap into an ALVR checkout, and uninstalls it."""

import shutil
from pathlib import Path

from wearer.common.files import write_atomic_file
from wearer.common.resources import get_resource_directory
from wearer.sources.alvr.revisions import Revision, remove_patch
from wearer_models.core.errors import WearerError

_CRATE_DIRECTORY = "alvr/wearer_tap"
_HOOK_DIRECTORY = "alvr/server_core/src/wearer_hook"


def install_tap(checkout: Path, revisions: list[Revision]) -> tuple[Revision, bool]:
    """Install or update the tap. Return the revision that `checkout` matches, and whether a file was written.

    If `checkout` matches none of `revisions`, raise WearerError without modifying it.
    """
    unpatched_files = _read_unpatched_files(checkout, revisions)
    revision = min(revisions, key=lambda revision: len(revision.find_changed_regions(unpatched_files)))
    if changed_regions := revision.find_changed_regions(unpatched_files):
        locations = dict.fromkeys(f"`{region.start}` in {region.file}" for region in changed_regions)
        raise WearerError(
            f"{checkout} is not a supported ALVR revision, so nothing was changed. Stash your edits, or check out "
            f"{' or '.join(supported.git_ref for supported in revisions)}. These attachment points or types are "
            f"missing or differ from {revision.name}: {', '.join(locations)}."
        )
    files = _read_tap_files(revision) | revision.apply_patch(unpatched_files)
    for obsolete_path in set(checkout.glob(f"{_CRATE_DIRECTORY}/src/**/*.rs")) - {checkout / name for name in files}:
        obsolete_path.unlink()
    return revision, _write_changed_files(checkout, files)


def uninstall_tap(checkout: Path, revisions: list[Revision]) -> bool:
    """Remove the tap from `checkout` and preserve all other edits. Return whether anything was removed."""
    is_changed = _write_changed_files(checkout, _read_unpatched_files(checkout, revisions))
    directories = [checkout / name for name in (_CRATE_DIRECTORY, _HOOK_DIRECTORY) if (checkout / name).exists()]
    for directory in directories:
        shutil.rmtree(directory)
    return is_changed or bool(directories)


def _read_unpatched_files(checkout: Path, revisions: list[Revision]) -> dict[str, bytes]:
    if not (checkout / "alvr" / "server_core").is_dir():
        raise WearerError(f"{checkout} is not an ALVR checkout: it has no alvr/server_core. Pass the repository root.")
    names = {region.file for revision in revisions for region in revision.regions}
    return {name: remove_patch((checkout / name).read_bytes()) for name in names if (checkout / name).is_file()}


def _read_tap_files(revision: Revision) -> dict[str, bytes]:
    crate_directory = get_resource_directory("hooks") / "tap"
    crate_paths = [crate_directory / "Cargo.toml", *crate_directory.glob("src/**/*.rs")]
    source_paths = {
        **{f"{_CRATE_DIRECTORY}/{path.relative_to(crate_directory).as_posix()}": path for path in crate_paths},
        f"{_HOOK_DIRECTORY}/mod.rs": revision.directory.parent / "mod.rs",
        f"{_HOOK_DIRECTORY}/revision.rs": revision.directory / "revision.rs",
    }
    return {name: path.read_bytes() for name, path in source_paths.items()}


def _write_changed_files(checkout: Path, files: dict[str, bytes]) -> bool:
    """Write only the `files` whose content differs, so that reinstalling triggers no rebuild. Return if any did."""
    is_changed = False
    for name, content in files.items():
        path = checkout / name
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomic_file(path) as file:
                file.write(content)
            path.chmod(0o644)  # Another account may build the checkout.
            is_changed = True
    return is_changed
