"""Runs one study, from its inputs to its report files."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from joblib.externals.loky.process_executor import TerminatedWorkerError

from wearer.common.home import Home
from wearer.common.progress import ProgressReporter
from wearer.common.text import format_duration
from wearer.services.evaluation.cluster import connect_cluster
from wearer.services.evaluation.executor import CachingExecutor
from wearer.services.evaluation.inputs import list_archive_inputs, list_manifest_inputs, list_other_inputs
from wearer.services.evaluation.report import DataTable, create_data_tables, insert_names, write_report
from wearer_models.core.errors import WearerError
from wearer_models.studies.executor import Study, StudyExecutor
from wearer_models.studies.report import StudyReport
from wearer_models.studies.splits import get_person_indexes


@dataclass(frozen=True)
class StudyOptions:
    output_directory: Path | None = None
    """None writes no files."""
    manifest: Path | None = None
    """None selects the labeled segments of the archive."""
    seed: int = 0
    job_count: int | None = None
    """The number of local processes. None selects one per core."""
    scheduler_address: str | None = None
    other_manifest: Path | None = None
    """A second dataset, for the household study."""


@dataclass(frozen=True)
class StudyResult:
    report: StudyReport
    tables: Mapping[str, DataTable]
    """The content of each CSV file, by its stem: "results", and for the live study "trials" and "open_set_trials"."""


def run_study(
    home: Home, study: Study, options: StudyOptions, command_line: str, progress: ProgressReporter
) -> StudyResult:
    """Run `study`, and write its files if `options` has an output directory.

    The HTML report shows `command_line` as the way to reproduce it.
    """
    manifest, address = options.manifest, options.scheduler_address
    warn = progress.report_message
    inputs = list_manifest_inputs(home, manifest, warn) if manifest else list_archive_inputs(home, warn)
    inputs += list_other_inputs(home, options.other_manifest, inputs, warn) if options.other_manifest else []
    if options.output_directory:
        options.output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with connect_cluster(address) if address else nullcontext() as client:
            executor = CachingExecutor(home, inputs, options.seed, options.job_count or -1, client, progress)
            report = study.run(executor)
    except TerminatedWorkerError:
        raise WearerError("a worker was killed, possibly for lack of memory; run again with fewer --jobs") from None
    if not report.sections:
        reasons = " ".join(f"{analysis}: {reason}" for analysis, reason in report.omissions)
        raise WearerError(f"these recordings support no part of the study. {reasons}")
    enrolled = get_person_indexes(recording for recording in executor.recordings if not recording.is_test)
    if names := ", ".join(name for index, name in enumerate(executor.person_names) if index not in enrolled):
        report.add_omission(f"The recordings of {names}", "All are test recordings, so these people are not enrolled.")
    report = insert_names(report, executor.person_names)
    tables = create_data_tables(report, executor.person_names)
    if options.output_directory:
        write_report(report, tables, _describe_run(executor, command_line), options.output_directory)
    return StudyResult(report, tables)


def _describe_run(executor: StudyExecutor, command_line: str) -> dict[str, object]:
    metadata: dict[str, object] = {"Command": command_line}
    for split, is_test in (("Enrolment", False), ("Tests", True)):
        recordings = [recording for recording in executor.recordings if recording.is_test == is_test]
        metadata[split] = (
            f"people {len(get_person_indexes(recordings))}, recordings {len(recordings)}, "
            f"apps {len({recording.app for recording in recordings})}, "
            f"time {format_duration(sum(recording.duration_s for recording in recordings))}"
        )
    return metadata | {"Seed": executor.seed, "Wearer": version("wearer")}
