"""The history follows its people and recordings through every transaction."""

from copy import replace

import pytest

from harness import find_files_containing, simulate_samples
from wearer.common.home import Home
from wearer.formats.records import HistoryEntry, get_timestamp
from wearer.storage.archive import Archive
from wearer.storage.edits import stage_cut
from wearer.storage.maintenance import expire_recordings


@pytest.fixture
def archive(home):
    """An archive with one unlabeled recording, in which the history names Anna and then nobody."""
    with Archive(Home()) as archive:
        recording, _ = archive.add_recording([simulate_samples(0, 2)])
        with archive.begin_transaction() as transaction:
            person_ids = transaction.get_or_create_person("Anna").id, None
            transaction.save_history(
                HistoryEntry(
                    f"entry-{i}", person_id, get_timestamp(i), get_timestamp(i + 1), 1, "Golf", recording.id, i
                )
                for i, person_id in enumerate(person_ids)
            )
        yield archive


def test_entries_are_filtered_and_replaced_by_id_and_are_not_labels(archive):
    named, unidentified = archive.list_history()
    assert archive.list_history(get_timestamp(1.5)) == [unidentified]
    assert archive.list_history(person_id=named.person_id) == [named]
    with archive.begin_transaction() as transaction:
        transaction.save_history([replace(named, seconds=9.0)])
    assert [entry.seconds for entry in archive.list_history()] == [9, 1]
    assert archive.list_segments() == []


def test_deleted_entries_are_not_restored_by_a_late_write(archive, home):
    named, unidentified = entries = archive.list_history()
    with archive.begin_transaction() as transaction:
        transaction.delete_person(archive.get_person("Anna"))
        transaction.save_history(entries)
    assert archive.list_history() == [unidentified]
    assert not find_files_containing(home, named.person_id)
    with archive.begin_transaction() as transaction:
        transaction.delete_recording(named.recording_id)
        transaction.save_history(entries)
    assert archive.list_history() == []


def test_cut_clears_the_offsets_and_expiry_keeps_the_entries(archive):
    [recording] = archive.list_recordings()
    with archive.begin_transaction() as transaction:
        transaction.save_recording(*stage_cut(archive, recording, [(0, 10)]), samples_changed=True)
    assert [(entry.recording_id, entry.offset_s) for entry in archive.list_history()] == [(recording.id, None)] * 2
    assert expire_recordings(archive, 0) == [recording.id]
    assert [entry.recording_id for entry in archive.list_history()] == [None, None]
