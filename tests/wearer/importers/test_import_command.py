"""End-to-end tests of `wearer import`, and tests of the service behind it."""

import numpy as np
import pandas as pd
import pytest

from harness import parse_json_lines
from wearer.common.home import Home
from wearer.common.progress import SILENT_PROGRESS
from wearer.importers.layouts import load_layouts
from wearer.importers.reader import read_samples
from wearer.services.import_ import BatchImporter
from wearer.storage.archive import Archive
from wearer_models.core.channels import DEVICES, PARTS
from wearer_models.core.errors import WearerError


def list_recordings(cli):
    return parse_json_lines(cli("recordings", "--json").stdout)


def test_valid_files_are_imported_once_despite_invalid_files(cli, write_file, generate_unity_csv, tmp_path):
    for index, person in enumerate(("007", "Zoë", "broken", "headless")):
        for device in ("Head", "LeftHand"):
            write_file(f"study/{person}/golf/{device}.csv", generate_unity_csv(x=index))
    write_file("study/007/golf/EyeGaze.csv", "timeStampNs,objectName,posX,posY,posZ\n1,wall,0,0,0\n")
    write_file("study/007/golf/._Head.csv", "\0\0")
    write_file("study/ages.csv", "person,age\n007,40\n")
    write_file("study/broken/golf/LeftHand.csv", generate_unity_csv().replace("0.25", "oops"))
    write_file("study/headless/golf/Head.csv", "")
    arguments = ("import", tmp_path / "study", "--pattern", "{user}/{app}/*")

    assert "would import (007, golf, 30 samples" in cli(*arguments, "--dry-run", check=False).stdout
    assert list_recordings(cli) == []
    result = cli(*arguments, check=False)
    assert result.returncode == 1
    assert "LeftHand.csv, line 4: posZ is 'oops'" in result.stderr
    assert "Head.csv is empty; the other files of its recording were skipped too" in result.stderr
    assert "without tracking data: ages.csv, EyeGaze.csv" in result.stderr

    write_file("study/broken/golf/LeftHand.csv", generate_unity_csv())
    write_file("study/headless/golf/Head.csv", generate_unity_csv())
    assert "2 recordings imported, 2 already stored" in cli(*arguments).stderr
    actual = sorted((row["user"], row["app"], row["samples"]) for row in list_recordings(cli))
    assert actual == [(person, "golf", 30) for person in ("007", "Zoë", "broken", "headless")]


def test_manifest_labels_files_and_directories(cli, write_file, generate_unity_csv):
    for index, name in enumerate(("a/Head", "a/RightHand", "b/Head", "b/RightHand")):
        write_file(f"{name}.csv", generate_unity_csv(x=index))
    manifest = write_file("m.csv", "file,user,app\na,NA,golf\nb/Head.csv,007,\nb/RightHand.csv,007,\nlost.csv,Cy,\n")
    result = cli("import", "--manifest", manifest, "--app", "other", check=False)
    assert result.returncode == 1
    assert "lost.csv: No such file" in result.stderr
    assert sorted((row["user"], row["app"]) for row in list_recordings(cli)) == [("007", "other"), ("NA", "golf")]


def test_layout_template_needs_only_units_and_axes(cli, write_file, home):
    path = write_file(
        "lab.csv", "Time,HMD pos X,HMD pos Y,HMD pos Z,HMD rot W,HMD rot X,HMD rot Y,HMD rot Z\n7,1,2,3,1,0,0,0\n"
    )
    error_output = cli("import", path, check=False).stderr
    assert "its columns are Time, HMD pos X" in error_output
    template = "\n".join(line for line in error_output.splitlines() if line.startswith("    "))
    assert "must be one of" in cli("import", path, "--layout", write_file("lab.toml", template), check=False).stderr
    for value in ("s", "cm", "unity", "quaternion"):
        template = template.replace("?", value, 1)
    cli("import", path, "--layout", write_file("lab.toml", template))
    write_file(home / "layouts" / "lab.toml", template)
    np.testing.assert_allclose(
        next(read_samples(path, home / "layouts", pytest.fail)).values[0, :7], [0.01, 0.02, -0.03, 0, 0, 0, 1]
    )


def test_import_without_recordings_fails(cli, write_file):
    assert "found no recordings" in cli("import", write_file("a/ages.csv", "a,b\n1,2\n").parent, check=False).stderr
    assert cli("import", check=False).returncode == 1


def test_read_samples_requires_exactly_one_recording(write_file, generate_unity_csv, tmp_path):
    with pytest.raises(WearerError, match="contains 2 recordings"):
        read_samples(write_file("Head.csv", generate_unity_csv() * 2), tmp_path, pytest.fail)


@pytest.mark.parametrize(
    ("sample_name", "table_name"),
    [
        ("unity-per-device", "cafe/83U14-0_3"),
        ("unity-tuples", "cafe/83U14-0_3"),
        ("unity-wide.csv", "archery/p01-day1"),
    ],
)
def test_real_files_equal_their_converted_tables(sample_name, table_name, shared, cli, tmp_path, assert_poses_equal):
    cli("import", shared / "samples" / sample_name)
    (recording,) = list_recordings(cli)
    cli("export", recording["id"], tmp_path / "out.parquet")
    exported = pd.read_parquet(tmp_path / "out.parquet")
    expected = pd.read_parquet(shared / "datasets" / f"{table_name}.parquet")[: len(exported)]
    assert len(exported) >= 199
    np.testing.assert_allclose(exported.time_s, expected.time_s, atol=1e-4)
    for device in DEVICES:
        assert_poses_equal(exported[list(PARTS[device].channels)], expected[list(PARTS[device].channels)])


def test_real_logger_restart_gives_two_recordings(shared, cli):
    cli("import", shared / "samples" / "unity-restarted", shared / "samples" / "fast.csv")
    assert sorted(row["samples"] for row in list_recordings(cli)) == [150, 150, 199]


def test_batch_importer_yields_results_and_prints_nothing(write_file, generate_unity_csv, home, capfd):
    paths = [write_file(f"{name}/Head.csv", generate_unity_csv()) for name in ("a", "b")]
    importer = BatchImporter(load_layouts(Home().layouts), {"user": "Anna"}, None, SILENT_PROGRESS)
    importer.add_paths([*paths, write_file("c/Head.csv", generate_unity_csv().replace("0.25", "oops"))])
    with Archive(Home()) as archive:
        first, duplicate, error = importer.import_recordings(archive)
        assert [recording.id for recording in archive.list_recordings()] == [first.recording_id]
    assert (first.is_new, first.user, first.sample_count) == (True, "Anna", 30)
    assert (duplicate.is_new, duplicate.recording_id) == (False, first.recording_id)
    assert "line 4: posZ is 'oops'" in str(error)
    assert capfd.readouterr() == ("", "")
