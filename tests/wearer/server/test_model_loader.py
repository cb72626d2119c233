import os
import sqlite3

import pytest

from wearer.server.model_loader import ModelLoader
from wearer.storage.archive import Archive


@pytest.fixture
def loader(trained):
    return ModelLoader(trained.home, lambda: pytest.fail("a current model needs no upgrade"))


def get_event_names(*updates):
    return [event.name for update in updates for event in update.events]


def refresh_with_error(loader, method_name, error):
    """Return the updates of two refreshes while the `Archive` method `method_name` raises `error`."""

    def raise_error(*_):
        raise error

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Archive, method_name, raise_error)
        return loader.refresh_model(), loader.refresh_model()


@pytest.mark.parametrize("method_name", ["__init__", "load_model"])
@pytest.mark.parametrize("error", [sqlite3.OperationalError("database is locked"), OSError(24, "Too many open files")])
def test_model_is_loaded_after_a_transient_error(loader, trained, method_name, error):
    failed_updates = refresh_with_error(loader, method_name, error)
    assert failed_updates[-1].model is None
    update = loader.poll_model()
    assert update.model.metadata.id == trained.model().id
    assert loader.poll_model() is None
    assert get_event_names(*failed_updates, update) == ["warning", "model"]


def test_rename_is_applied_after_a_transient_error(cli, loader):
    loader.refresh_model()
    cli("rename", "Amber", "Ada")
    refresh_with_error(loader, "__init__", sqlite3.OperationalError("database is locked"))
    assert [person.name for person in loader.poll_model().model.people] == ["Ada", "Birch", "Cedar"]


def test_damaged_model_is_attempted_once(loader, trained):
    trained.home.get_model_path(trained.model().id).write_bytes(b"damaged")
    assert get_event_names(loader.refresh_model()) == ["warning"]
    assert loader.poll_model() is None


def test_model_is_reloaded_when_its_file_changes(loader, trained):
    loader.refresh_model()
    os.utime(trained.home.get_model_path(trained.model().id), (1, 1))
    assert get_event_names(loader.poll_model()) == ["model"]
