"""The state that the analyses of one BehaVR study share."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from wearer_models.backends.classifier import ClassifierConfig
from wearer_models.studies.executor import StudyExecutor, StudyRecording
from wearer_models.studies.experiment import FitSpec
from wearer_models.studies.report import ChartKind, StudyReport, Table
from wearer_models.studies.sensor_groups import SensorGroupPlan
from wearer_models.studies.splits import get_person_indexes


def get_apps(recordings: Iterable[StudyRecording]) -> list[str]:
    return sorted({recording.app for recording in recordings})


def filter_by_apps(recordings: Iterable[StudyRecording], *apps: str) -> list[StudyRecording]:
    return [recording for recording in recordings if recording.app in apps]


class BehavrPlan(SensorGroupPlan):
    def __init__(self, executor: StudyExecutor, app_groups: Mapping[str, str]) -> None:
        super().__init__(executor, StudyReport("Sensor groups and apps, after BehaVR"))
        self.app_groups, self.apps = app_groups, get_apps(self.recordings)
        self.tuned_configs: dict[tuple[str, str], ClassifierConfig] = {}
        """The result of the hyperparameter search, by `(classifier_kind, group)`."""
        self.search_person_count = 0
        self.callbacks: list[Callable[[], None]] = []
        """Called after `run_experiments`, for analyses that read fitted models."""

    def has_enough_people(self, training: Sequence[StudyRecording]) -> bool:
        """Return whether `training` covers half of the enrolled people, so that its accuracy is comparable."""
        return len(get_person_indexes(training)) >= max(2, len(get_person_indexes(self.enrollment)) / 2)

    def add_accuracy_table(self, name: str, title: str, method: str, row_header: str, chart: ChartKind) -> Table:
        """Add a section that consists of one table of accuracies, and return the table."""
        return self.report.add_section(name, title, method).get_or_add_table("Accuracy", row_header, chart)

    def request_accuracy_row(self, table: Table, row: str, *fits: FitSpec) -> None:
        """Request the accuracy of the ensemble `fits` on 10 s clips and on whole recordings."""
        for column, clip_duration_s in (("10 s", 10.0), ("A whole recording", None)):
            self.request_accuracy(table, row, column, self.create_experiment(*fits, clip_duration_s=clip_duration_s))
