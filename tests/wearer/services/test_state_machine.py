"""Interleaves commands, kills and a running daemon, and compares the home with a reference model after each step.

Every sample has a unique timestamp, so the reference model is a dict from timestamps to labels.
"""

import math
import os
import signal
import sys
from contextlib import suppress
from copy import replace
from itertools import count

import numpy as np
import psutil
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    rule,
    run_state_machine_as_test,
)

from harness import DaemonProcess, RawPublisher, find_files_containing, simulate_samples, wait_until
from wearer import Wearer
from wearer.common.progress import SILENT_PROGRESS
from wearer.services.enrollment import EnrollmentSession
from wearer.services.fitting import NoTrainingDataError
from wearer.services.forgetting import forget_person, plan_deletion
from wearer.services.labeling import commit_labels, plan_label
from wearer.services.recordings import delete_recordings, find_unlabeled_recordings
from wearer.storage.archive import Archive
from wearer_models.recipes.default import DefaultRecipe

NAMES = ("Amber", "Birch", "Cedar")
names = st.sampled_from(NAMES)
kill_indexes = st.sampled_from([None, None, None, 0, 1, 2, 3, 5])
indexes = st.integers(0, 50)
ARGUMENTS_BY_OPERATION = {
    "import_recording": (names, st.booleans(), kill_indexes),
    "record_stream": (names, st.booleans()),
    "enroll_person": (names,),
    "label_range": (
        indexes,
        names | st.none(),
        st.sampled_from([0, 0.5]),
        st.sampled_from([3.01, math.inf]),
        kill_indexes,
    ),
    "delete_recording": (indexes, kill_indexes),
    "delete_unlabeled": (kill_indexes,),
    "train_model": (kill_indexes,),
    "forget_name": (names, kill_indexes),
}


def run_until_killed(operation, kill_index):
    """Call `operation` in a child process, which is killed before its file operation `kill_index`.

    Return whether it completed. If `kill_index` is None, call it in this process.
    """
    if kill_index is None:
        operation()
        return True
    if not (pid := os.fork()):
        counter = count()

        def kill_at_index(event, _):
            if event in ("os.rename", "os.remove") and next(counter) == kill_index:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(kill_at_index)
            operation()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert exit_code in (0, -signal.SIGKILL)
    return exit_code == 0


class HomeMachine(RuleBasedStateMachine):
    def __init__(self, directory):
        super().__init__()
        self.wearer = Wearer(directory)
        self.home = self.wearer.home
        self.labels_by_time = {}
        self.forgotten_people = set()
        self.sample_indexes = count(1)
        self.daemon = self.start_daemon()

    def start_daemon(self):
        daemon = DaemonProcess(env={"WEARER_HOME": str(self.home.root)})
        daemon.wait_for_event("ready")
        return daemon

    def teardown(self):
        """A clean stop would wait for the maintenance worker, which has idle priority."""
        workers = psutil.Process(self.daemon.process.pid).children()
        self.daemon.kill()
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.kill()

    def create_samples(self, name, duration_s=6):
        index = next(self.sample_indexes)
        samples = simulate_samples(NAMES.index(name), duration_s, rate_hz=30, seed=index)
        return replace(samples, time=100 * index + np.arange(len(samples)) / 31)

    def read_labels(self):
        """Return the stored label, or None, of each stored timestamp."""
        labels_by_time = {}
        with Archive(self.home) as archive:
            for recording in archive.list_recordings():
                times = self.read_times(archive, recording)
                assert labels_by_time.keys().isdisjoint(times)
                labels_by_time |= dict.fromkeys(times)
                for label in recording.labels:
                    labels_by_time |= dict.fromkeys(times[slice(*label.rows)], label.person.name)
        return labels_by_time

    def read_times(self, archive, recording):
        return [time_s for batch in archive.read_samples(recording) for time_s in batch.time.tolist()]

    def select_recording(self, index):
        """Return a recording and its timestamps."""
        with Archive(self.home) as archive:
            recording = (recordings := archive.list_recordings())[index % len(recordings)]
            return recording, self.read_times(archive, recording)

    def apply_operation(self, operation, expected, kill_index):
        """A killed operation must have done everything or nothing."""
        if run_until_killed(operation, kill_index) or self.read_labels() == expected:
            self.labels_by_time = expected

    def publish_samples(self, publisher, samples):
        publisher.send_samples(samples)
        self.labels_by_time |= dict.fromkeys(samples.time.tolist())
        wait_until(lambda: sum(r.samples for r in self.wearer.recordings()) == len(self.labels_by_time))

    @initialize()
    def import_people(self):
        for name in NAMES:
            self.import_recording(name, True, None)
        self.train_model(None)

    @rule(operations=st.permutations(list(ARGUMENTS_BY_OPERATION)), data=st.data())
    def run_operations(self, operations, data):
        """Each step runs every operation, because Hypothesis would leave most rules out of so few examples."""
        for operation in operations:
            getattr(self, operation)(*data.draw(st.tuples(*ARGUMENTS_BY_OPERATION[operation]), label=operation))
            self.check_home()

    def import_recording(self, name, is_labeled, kill_index):
        samples, user = self.create_samples(name), name if is_labeled else None
        expected = self.labels_by_time | dict.fromkeys(samples.time.tolist(), user)
        self.apply_operation(lambda: self.wearer.add(samples, user), expected, kill_index)

    def record_stream(self, name, kill_daemon):
        """The recording stays open."""
        with RawPublisher(self.daemon.address) as publisher:
            self.publish_samples(publisher, self.create_samples(name))
        if kill_daemon:
            self.daemon.kill()
            self.daemon = self.start_daemon()

    def enroll_person(self, name):
        samples, stream_id = self.create_samples(name), f"enrollment-{next(self.sample_indexes)}"
        with RawPublisher(self.daemon.address, stream_id) as publisher, Archive(self.home) as archive:
            self.publish_samples(publisher, samples[:30])
            session = EnrollmentSession(archive, name, stream_id, DefaultRecipe())
            with session.claim_stream():
                polls = session.record_samples(2)
                next(polls)
                self.publish_samples(publisher, samples[30:])
                list(polls)
                self.delete_unlabeled(None, protected_times=set(samples.time[30:].tolist()))
                session.commit_enrollment()
            publisher.send_end()
        self.labels_by_time |= dict.fromkeys(samples.time[30:].tolist(), name)
        assert name in self.wearer.model().people

    def label_range(self, index, name, start_s, end_s, kill_index):
        if not self.labels_by_time:
            return
        recording, times = self.select_recording(index)
        if not (selected := [time_s for time_s in times if start_s <= time_s - times[0] < end_s]):
            return
        plan = plan_label(self.home, recording.id, name, start_s, end_s)
        expected = self.labels_by_time | dict.fromkeys(selected, name)
        self.apply_operation(lambda: commit_labels(self.home, [plan]), expected, kill_index)

    def delete_recording(self, index, kill_index):
        if not self.labels_by_time:
            return
        recording, times = self.select_recording(index)
        expected = {time_s: self.labels_by_time[time_s] for time_s in self.labels_by_time.keys() - times}
        self.apply_operation(lambda: delete_recordings(self.home, [recording], SILENT_PROGRESS), expected, kill_index)

    def delete_unlabeled(self, kill_index, protected_times=frozenset()):
        expected = dict(self.labels_by_time)
        with Archive(self.home) as archive:
            planned = find_unlabeled_recordings(archive, None, None)
            for times in (self.read_times(archive, recording) for recording in archive.list_recordings()):
                if not any(expected[time_s] or time_s in protected_times for time_s in times):
                    expected = {time_s: expected[time_s] for time_s in expected.keys() - times}
        self.apply_operation(lambda: delete_recordings(self.home, planned, SILENT_PROGRESS), expected, kill_index)

    def train_model(self, kill_index):
        def train_if_possible():
            with suppress(NoTrainingDataError):
                self.wearer.train()

        run_until_killed(train_if_possible, kill_index)

    def forget_name(self, name, kill_index):
        def execute_plan():
            assert not forget_person(self.home, plan, SILENT_PROGRESS).remains

        with Archive(self.home) as archive:
            if not (person := archive.find_person(name)):
                return
        plan = plan_deletion(self.home, name, SILENT_PROGRESS, search=False)
        run_until_killed(execute_plan, kill_index)
        with Archive(self.home) as archive:
            if archive.find_person(name):
                assert kill_index is not None
                return
        self.labels_by_time = {time_s: label for time_s, label in self.labels_by_time.items() if label != name}
        self.forgotten_people.add(person)

    def check_home(self):
        assert self.read_labels() == self.labels_by_time
        with Archive(self.home) as archive:
            recording_ids = {recording.id for recording in archive.list_recordings()}
            if archive.models.get_active_id():
                archive.load_model()
        for directory in (self.home.recordings, self.home.feature_cache):
            assert {path.stem for path in directory.glob("*")} <= recording_ids
        for person in self.forgotten_people:
            assert not find_files_containing(self.home.root, person.id)


@pytest.mark.skipif(os.name != "posix", reason="kills are injected in a forked process")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.usefixtures("home")
def test_nothing_labeled_is_lost_and_nothing_forgotten_remains(tmp_path):
    directories = (tmp_path / str(index) for index in count())
    options = settings(
        max_examples=int(os.environ.get("STATEFUL_EXAMPLES", 5)),
        stateful_step_count=2,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: HomeMachine(next(directories)), settings=options)
