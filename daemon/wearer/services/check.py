"""Reads all stored data, repairs what can be repaired, and quarantines damaged files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wearer.common.home import Home
from wearer.common.locks import is_daemon_running
from wearer.common.progress import MessageCallback, ProgressReporter
from wearer.formats.errors import DamagedFileError
from wearer.formats.records import read_sidecar
from wearer.services.editing import close_recordings, lock_edits
from wearer.storage.archive import Archive
from wearer.storage.maintenance import compact_journals
from wearer_models.core.errors import WearerError


class CheckResult(NamedTuple):
    recording_count: int
    model_count: int
    adopted_count: int
    """The number of recordings whose catalogue row was missing or older than their files."""
    fault_count: int


def check_archive(home: Home, progress: ProgressReporter, on_fault: MessageCallback) -> CheckResult:
    """Verify every sidecar, recording and model of `home`, and report each fault to `on_fault`."""
    faults: list[str] = []

    def report_fault(message: str) -> None:
        faults.append(message)
        on_fault(message)

    with lock_edits(home, progress.report_message), Archive(home, report_fault) as archive:
        adopted_count = len(archive.reconcile_files())
        for path in (pending_paths := archive.list_pending_paths()):
            report_fault(f"a change to {path} is still pending; close the program that has it open")
        with _report_errors(archive), archive.begin_transaction() as transaction:
            for recording in archive.list_recordings(measure_journals=False):
                if (path := home.get_sidecar_path(recording.id)) not in pending_paths and read_sidecar(
                    path
                ) != recording:
                    report_fault(f"{path} was missing, damaged or outdated, and was written again")
                    transaction.save_recording(recording)
        if not is_daemon_running(home):
            close_recordings(archive)
        compact_journals(archive)
        if not archive.truncate_log():
            archive.warn(f"another program is reading {home.catalogue}, so deleted rows may remain in it; close it")
        recordings, model_paths = archive.list_recordings(), sorted(archive.models.scan_files())
        for recording in progress.track_items(recordings, "Reading recordings"):
            with _report_errors(archive):
                if sum(map(len, archive.read_samples(recording))) < recording.samples:
                    report_fault(f"the recording {recording.id} has fewer samples than the catalogue says")
        for path in model_paths:
            with _report_errors(archive):
                archive.load_model(path.stem)
    return CheckResult(len(recordings), len(model_paths), adopted_count, len(faults))


@contextmanager
def _report_errors(archive: Archive) -> Iterator[None]:
    try:
        yield
    except WearerError as error:
        archive.warn(archive.quarantine_file(error) if isinstance(error, DamagedFileError) else str(error))
