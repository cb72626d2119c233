import json
import shutil
from copy import replace
from pathlib import Path

import pytest

from harness import simulate_samples
from wearer import Wearer
from wearer.formats.model import read_format_version
from wearer.services import training_set
from wearer.services.consistency import compute_naming_drops
from wearer.services.models import upgrade_active_model
from wearer.services.training import train_model
from wearer.storage.archive import Archive
from wearer.storage.edits import delete_recordings
from wearer_models.core.decision import REMEDIES
from wearer_models.decision.open_set import OpenSetIdentifier
from wearer_models.recipes.default import DefaultRecipe
from wearer_models.recipes.migration import MODEL_FORMAT_VERSION


def test_train_names_contradicting_segments_and_keep_better_keeps_the_old_model(cli, trained):
    model_id = trained.model().id
    guests = [trained.add(simulate_samples(7, 40, seed=seed), "Amber") for seed in (7, 8)]
    trained.add(simulate_samples(1, 40), "Birch")
    output = cli("train", "--if-new", "--keep-better").stdout
    assert [r.id for r in trained.recordings() if r.id in output] == [guest.id for guest in guests]
    assert "old model stays active" in output
    assert trained.model().id == model_id


def test_naming_drop_is_measured_for_a_person_who_is_labeled_under_a_second_name(trained):
    with Archive(trained.home) as archive:
        known = archive.list_segments()
        trained.add(simulate_samples(0, 70), "Ambre")
        segments = training_set.TrainingSet.from_segments(archive, DefaultRecipe(), archive.list_segments(), [])
        drops = compute_naming_drops(segments, known)
    assert drops[0] > max(0.25, drops[1], drops[2])


def test_advice_names_the_most_limiting_factor(home, monkeypatch):
    def get_advice():
        return [report.advice for report in train_model(wearer.home, DefaultRecipe()).reports]

    wearer = Wearer()
    wearer.add(simulate_samples(0, 25), "Amber", "golf")
    wearer.add(simulate_samples(1, 65), "Birch", "golf")
    for seed, app in enumerate(("golf", "darts")):
        wearer.add(simulate_samples(2, 35, seed=seed), "Cedar", app)
    assert get_advice() == ["more data, to reach at least 60 usable seconds", "enrolling in a second game", None]

    identify_blocks = OpenSetIdentifier.identify_blocks
    monkeypatch.setattr(
        OpenSetIdentifier,
        "identify_blocks",
        lambda *arguments: [replace(d, state="listening", reason="low_rate") for d in identify_blocks(*arguments)],
    )
    assert all(REMEDIES["low_rate"] in advice for advice in get_advice())


def test_sample_is_capped_and_spans_the_oldest_and_newest_segments(trained, monkeypatch):
    monkeypatch.setattr(training_set, "MAX_SAMPLE_S", 20)
    with Archive(trained.home) as archive:
        segments = training_set.TrainingSet.from_segments(archive, DefaultRecipe(), archive.list_segments(), [])
        assert [len(segment.features) for segment in segments.select_sample()] == pytest.approx([10] * 6, abs=1)


@pytest.mark.parametrize(("name", "is_deleted"), [("formats-1", False), ("formats-2", False), ("formats-2", True)])
def test_active_model_of_an_older_format_is_retrained_once_under_its_id(home, name, is_deleted):
    fixture = Path(__file__).parents[2] / "fixtures" / name
    shutil.copytree(fixture / "home", home)
    model_id, wearer = json.loads((fixture / "expected.json").read_bytes())["active"], Wearer(home)
    with Archive(wearer.home) as archive:
        before = archive.load_model()
        if is_deleted:
            delete_recordings(archive, [archive.list_segments()[0].recording])
        assert [upgrade_active_model(archive), upgrade_active_model(archive)] == [not is_deleted, False]
        after = archive.load_model()
    assert (after.metadata.id, after.metadata.created, after.people) == (
        model_id,
        before.metadata.created,
        before.people,
    )
    assert (read_format_version(wearer.home.get_model_path(model_id)) == MODEL_FORMAT_VERSION) != is_deleted
