import os
import subprocess

import pytest

from harness import WEARER_COMMAND, find_files_containing, simulate_samples
from wearer import WearerError
from wearer.services.labeling import commit_labels, plan_label, undo_labels


def test_label_asks_if_the_model_contradicts_it(cli, trained):
    guest, birch = trained.add(simulate_samples(7, 40)), trained.add(simulate_samples(1, 30))
    declined = cli("label", guest.id, "Amber", input="n\n", check=False)
    assert "does not look like Amber" in declined.stderr
    assert "clearly looks like Birch" in cli("label", birch.id, "Amber", check=False).stderr
    assert [recording.labels for recording in trained.recordings()[6:]] == [(), ()]
    cli("label", birch.id, "Birch")
    cli("label", guest.id, "Amber", input="y\n")
    assert [recording.user for recording in trained.recordings()[6:]] == ["Amber", "Birch"]


def test_label_announces_a_new_person_and_clear_removes_them(cli, trained, home):
    recording = trained.add(simulate_samples(0, 2))
    assert "Created the new person Ambre. If you meant Amber" in cli("label", recording.id, "Ambre").stdout
    assert "Removed the person Ambre" in cli("label", recording.id, "--clear").stdout
    assert not find_files_containing(home, "Ambre")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_label_offers_the_similar_name_on_a_terminal(trained):
    recording, (controller, terminal) = trained.add(simulate_samples(0, 2)), os.openpty()
    os.write(controller, b"y\n")
    result = subprocess.run([*WEARER_COMMAND, "label", recording.id, "Ambre"], stdin=terminal, capture_output=True)
    os.close(terminal)
    os.close(controller)
    assert b"Did you mean Amber?" in result.stderr
    assert trained.recordings()[-1].user == "Amber"


def test_undo_restores_labels_people_and_the_model(trained, home):
    recording, model_id = trained.add(simulate_samples(5, 70)), trained.model().id
    plans = [plan_label(trained.home, recording.id, "Dahlia", *interval) for interval in ((0, 30), (35, 70))]
    change = commit_labels(trained.home, plans, retrain=True)
    assert trained.model().people == ["Amber", "Birch", "Cedar", "Dahlia"]
    assert len(trained.recordings()[-1].labels) == 2

    undo_labels(trained.home, change)
    assert (trained.model().id, trained.recordings()[-1]) == (model_id, recording)
    assert not (home / "models" / f"{change.model_id}.npz").exists()
    assert not find_files_containing(home, "Dahlia")


def test_stale_plan_and_unusable_range_change_nothing(trained):
    recording, model_id = trained.add(simulate_samples(5, 3)), trained.model().id
    plan = plan_label(trained.home, recording.id, "Dahlia", 0, 0.1)
    with pytest.raises(WearerError, match="no usable block"):
        commit_labels(trained.home, [plan], retrain=True)
    commit_labels(trained.home, [plan_label(trained.home, recording.id, "Cedar")])
    with pytest.raises(WearerError, match="another command has changed"):
        commit_labels(trained.home, [plan])
    assert (trained.recordings()[-1].user, trained.model().id) == ("Cedar", model_id)


def test_delete_holds_no_lock_at_its_prompt_and_keeps_a_recording_labeled_meanwhile(cli, prompt, trained):
    kept, _ = (trained.add(simulate_samples(0, 3, seed=seed)) for seed in (7, 8))
    assert "not a date" in cli("delete", "--unlabelled", "--since", "", "--yes", check=False).stderr
    with prompt("delete", "--unlabelled") as result:
        cli("label", kept.id, "Amber", "--yes")
        cli("train")
    assert "Deleted 1 recording." in result.stdout
    assert [recording.id for recording in trained.recordings()[6:]] == [kept.id]
