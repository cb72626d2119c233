"""One transaction covers rows, recording files, model files, the active model and the caches."""

import errno
from contextlib import closing
from copy import replace
from pathlib import Path

import pytest

from harness import simulate_samples
from wearer.formats.journal import JournalWriter
from wearer.formats.records import Recording, generate_id, get_timestamp
from wearer.storage.archive import Archive
from wearer.storage.edits import apply_label, delete_recordings, stage_cut
from wearer.storage.feature_cache import load_features
from wearer.storage.maintenance import compact_journals
from wearer.storage.outbox import PendingOperationError
from wearer.storage.transaction import RETAINED_MODEL_COUNT


@pytest.fixture
def archive(trained):
    (trained.home.create_directory(trained.home.study_cache / ("a" * 24)) / "result.npz").touch()
    with Archive(trained.home) as archive:
        yield archive


def read_state(archive):
    paths = [path for path in archive.home.root.rglob("*") if path.is_file() and "catalogue" not in path.name]
    return archive.list_recordings(), archive.list_people(), {path: path.read_bytes() for path in paths}


def save_model_copy(archive, transaction):
    original = archive.load_model()
    metadata = replace(original.metadata, id=generate_id(), created=get_timestamp())
    transaction.save_model(metadata, original.model)
    return metadata.id


def label_all_rows(archive, recording, name):
    with archive.begin_transaction() as transaction:
        person = transaction.get_or_create_person(name)
        transaction.save_recording(apply_label(recording, person, (0, recording.samples), 0.0, recording.seconds))


def apply_every_change(archive, transaction):
    """Delete the first recording, cut the second, label the third and replace the model. Return the new model's id."""
    first, second, third, *_ = archive.list_recordings()
    transaction.delete_recording(first.id)
    transaction.save_recording(*stage_cut(archive, replace(second, labels=()), [(0, 100)]), samples_changed=True)
    label_all_rows(archive, third, "Dahlia")
    transaction.activate_model(model_id := save_model_copy(archive, transaction))
    transaction.delete_model(archive.models.get_active_id())
    return model_id


def block_path(monkeypatch, blocked_path):
    """Make deleting or replacing `blocked_path` fail, as it does on Windows while another process has it open."""

    def wrap_method(method):
        def call_method(*paths, **options):
            if blocked_path in paths:
                raise PermissionError(errno.EACCES, "in use by another process")
            return method(*paths, **options)

        return call_method

    for name in ("unlink", "replace"):
        monkeypatch.setattr(Path, name, wrap_method(getattr(Path, name)))


def test_rollback_changes_nothing(archive):
    before = read_state(archive)
    with pytest.raises(KeyboardInterrupt), archive.begin_transaction() as transaction:
        apply_every_change(archive, transaction)
        raise KeyboardInterrupt
    assert read_state(archive) == before


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_commit_changes_everything_even_if_the_process_stops_before_the_files(archive, monkeypatch, is_interrupted):
    home, (first, second, third, *_) = archive.home, archive.list_recordings()
    assert home.get_feature_directory(second.id).exists()
    with monkeypatch.context() as patch:
        if is_interrupted:
            patch.setattr("wearer.storage.archive.apply_file_operations", lambda *_: {})
        with archive.begin_transaction() as transaction:
            model_id = apply_every_change(archive, transaction)
    assert home.get_table_path(first.id).exists() == is_interrupted
    with Archive(home) as reopened:
        assert not list(home.root.rglob(f"{first.id}*"))
        assert sum(map(len, reopened.read_samples(second))) == second.samples - 100
        assert "Dahlia" in home.get_sidecar_path(third.id).read_text()
        assert reopened.load_model().metadata.id == model_id
    assert {path.name for path in home.models.iterdir()} == {"active", f"{model_id}.npz"}
    assert not home.get_feature_directory(second.id).exists()
    assert not home.study_cache.exists()
    assert not list(home.scratch.iterdir())


def test_failed_deletion_delays_only_itself(archive, monkeypatch):
    home, (first, second, third, *_) = archive.home, archive.list_recordings()
    with monkeypatch.context() as patch:
        block_path(patch, blocked_path := home.get_table_path(first.id))
        with pytest.raises(PendingOperationError, match=rf"{blocked_path.name} \(in use"):
            delete_recordings(archive, [first, second])
        assert [*home.root.rglob(f"{first.id}*"), *home.root.rglob(f"{second.id}*")] == [blocked_path]
        label_all_rows(archive, third, "Dahlia")
        assert "Dahlia" in home.get_sidecar_path(third.id).read_text()
        added, _ = archive.add_recording([simulate_samples(4, 1)])
        assert home.get_table_path(added.id).exists()
        assert not archive.reconcile_files()
    with Archive(home):
        assert not blocked_path.exists()


def test_failed_replacement_keeps_the_journal_and_the_staged_table(archive, monkeypatch):
    home, samples, warnings = archive.home, simulate_samples(4, 1), []
    recording = Recording(generate_id(), get_timestamp(), "journal", samples=len(samples))
    with archive.begin_transaction() as transaction:
        transaction.save_recording(recording)
    with closing(JournalWriter(home.get_journal_path(recording.id))) as journal:
        journal.append_samples(samples)
    with monkeypatch.context() as patch:
        block_path(patch, home.get_table_path(recording.id))
        patch.setattr("psutil.pid_exists", lambda _: False)
        with Archive(home, warnings.append) as compacting:
            compact_journals(compacting)
        assert len(warnings) == 1
        with Archive(home):
            assert home.get_journal_path(recording.id).exists()
    with Archive(home) as reopened:
        assert sum(map(len, reopened.read_samples(reopened.get_recording(recording.id)))) == len(samples)
    assert not home.get_journal_path(recording.id).exists()


def test_pending_replacement_is_read_and_is_deleted_with_its_recording(archive, monkeypatch):
    home, recording = archive.home, replace(archive.list_recordings()[0], labels=())
    with monkeypatch.context() as patch:
        block_path(patch, home.get_table_path(recording.id))
        with pytest.raises(PendingOperationError), archive.begin_transaction() as transaction:
            transaction.save_recording(*stage_cut(archive, recording, [(0, 100)]), samples_changed=True)
        assert sum(map(len, archive.read_samples(recording))) == recording.samples - 100
        with pytest.raises(PendingOperationError):
            delete_recordings(archive, [recording])
        assert not list(home.scratch.iterdir())


def test_features_are_not_cached_after_a_concurrent_deletion(archive, monkeypatch):
    recording, read_samples = archive.list_recordings()[0], archive.read_samples

    def read_and_delete(*arguments):
        yield from read_samples(*arguments)
        with Archive(archive.home) as other:
            delete_recordings(other, [recording])

    monkeypatch.setattr(archive, "read_samples", read_and_delete)
    load_features(archive, archive.load_model().model.recipe, recording, (0, 500))
    assert not list(archive.home.root.rglob(f"{recording.id}*"))


def test_prune_keeps_the_newest_models_and_the_active_one(archive):
    active_id = archive.models.get_active_id()
    with archive.begin_transaction() as transaction:
        model_ids = [save_model_copy(archive, transaction) for _ in range(RETAINED_MODEL_COUNT + 2)]
        transaction.prune_models()
    assert [metadata.id for metadata in archive.models.list_metadata(pytest.fail)] == [active_id, *model_ids[2:]]


def test_damaged_files_with_generated_names_are_unattributable(archive):
    home = archive.home
    home.damaged.mkdir()
    paths = [
        home.get_model_path(generate_id()),
        home.damaged / f"{generate_id()}.npz",
        home.damaged / "catalogue.sqlite",
    ]
    for path in [*paths, home.get_model_path("weights"), home.damaged / "claim.json"]:
        path.write_bytes(b"PK")
    assert archive.list_unattributable_files() == paths
