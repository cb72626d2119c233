import csv
import itertools
import json
import os
import shutil
import signal
import subprocess
from functools import partial
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import wearer_models
from harness import WEARER_COMMAND, wait_until
from wearer import Wearer
from wearer.common.home import Home
from wearer.common.progress import SilentProgress
from wearer.formats.tables import read_parquet, write_table
from wearer.services.evaluation.app_groups import read_app_groups
from wearer.services.evaluation.cache import StudyCache, compute_code_version, save_result
from wearer.services.evaluation.inputs import list_manifest_inputs
from wearer.services.evaluation.runner import StudyOptions, run_study
from wearer_models.core.channels import CHANNELS, PARTS
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import concatenate_samples
from wearer_models.recipes.registry import create_recipe
from wearer_models.simulation import simulate
from wearer_models.studies.live import LiveStudy

NAMES = ["<script>alert(1)</script>", "=cmd|'/c calc'!A1", "$\\frac{ 张三"]
APPS = ["<img src=x onerror=alert(1)>", "@SUM(1)"]
KNN_RECIPE = "moore classifier=knn"
GRID_ARGUMENTS = ("moore", "--classifier", "forest", "--devices", "head", "--representation", "6d", "--shuffles", 2)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """A manifest of simulated people without roles, so that the order determines the split."""
    directory = tmp_path_factory.mktemp("simulated")
    rows = [
        (f"{person_index}-{session}.parquet", name, APPS[session // 2])
        for person_index, name in enumerate(NAMES)
        for session in range(3)
    ]
    for index, (file, name, _) in enumerate(rows):
        write_table(directory / file, simulate(NAMES.index(name), 60, rate=20, seed=index), ("time_s", *CHANNELS))
    return write_manifest(directory / "manifest.csv", rows)


def write_manifest(path, rows, last_column="app"):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("file", "user", last_column), *rows])
    return path


def read_results(directory, name="results"):
    with (directory / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row for row in csv.DictReader(file) if row.get("analysis") != "overview"]


class ReportPage(HTMLParser):
    def __init__(self, directory):
        super().__init__()
        self.tags, self.text = [], []
        self.feed((directory / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data)


def test_names_are_escaped_in_reports_and_absent_from_the_cache(cli, home, manifest, tmp_path):
    cli("evaluate", "live", "--manifest", manifest, "--out", tmp_path, "--recipe", KNN_RECIPE, "--jobs", 1)
    page = ReportPage(tmp_path)
    assert set(NAMES) <= set(page.text)
    assert "script" not in dict(page.tags)
    assert all(attributes["src"].startswith("data:image/svg+xml") for tag, attributes in page.tags if tag == "img")
    assert {row["row"] for row in read_results(tmp_path) if row["analysis"] == "confusion"} == {
        NAMES[0],
        f"'{NAMES[1]}",
        NAMES[2],
    }
    assert all(row["people"] and row["clips"] for row in read_results(tmp_path))
    trials = read_results(tmp_path, "trials")
    assert {row["claimed_user"] for row in trials} == {NAMES[0], f"'{NAMES[1]}", NAMES[2]}
    assert len(trials) == len(NAMES) * len({row["clip"] for row in trials})
    assert {"scores-det-curve.svg", "scores-cmc-curve.svg"} <= {path.name for path in tmp_path.iterdir()}

    assert [path.name for path in home.iterdir() if path.is_dir()] == ["cache"]
    for path in (home / "cache" / "studies").rglob("*.npz"):
        assert not any(
            name.encode(encoding) in path.read_bytes() for name in NAMES for encoding in ("utf-8", "utf-32-le")
        )
        assert os.name == "nt" or path.stat().st_mode & 0o077 == 0


def test_hands_and_faces_are_analysed_on_simulated_people(cli, manifest, tmp_path):
    analyses = "groups,apps,settings,ablations,emotions,ensembles"
    cli("evaluate", "behavr", "--manifest", manifest, "--out", tmp_path, "--analyses", analyses, "--jobs", 1)
    rows = {row["row"] for row in read_results(tmp_path)}
    assert {"Left hand alone", "Happiness", "Eyes + Hands", "Body + Eyes + Hands + Face", APPS[0]} <= rows
    page = ReportPage(tmp_path)
    assert APPS[0] in page.text
    assert "Other settings of one app." in page.text


def test_real_accuracy_is_higher_within_a_session_than_between_sessions(cli, shared, tmp_path):
    manifest = shared / "datasets" / "archery" / "manifest.csv"
    grid = ("--classifier", "knn", "--devices", "head", "--representation", "position+6d", "--motion", "position")
    cli("evaluate", "moore", *grid, "--manifest", manifest, "--out", tmp_path, "--jobs", 1)
    accuracies = {row["table"][-5:]: float(row["value"]) for row in read_results(tmp_path)}
    assert accuracies["A → A"] > 90 > 60 > accuracies["A → B"]


@pytest.fixture(scope="module")
def reference_results(manifest, tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    arguments = [
        *WEARER_COMMAND,
        "evaluate",
        *map(str, GRID_ARGUMENTS),
        "--manifest",
        manifest,
        "--out",
        directory,
        "--jobs",
        "2",
    ]
    subprocess.run(
        arguments, env=os.environ | {"WEARER_HOME": str(directory / "home")}, check=True, capture_output=True
    )
    assert len(read_results(directory)) == 8
    return read_results(directory)


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_interrupted_study_resumes_with_equal_results(cli, home, manifest, reference_results, tmp_path):
    arguments = ["evaluate", *map(str, GRID_ARGUMENTS), "--manifest", manifest, "--out", tmp_path, "--jobs", "1"]
    # If pytest runs as a shell's background job, SIGINT is ignored, and a child would inherit that.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [*WEARER_COMMAND, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint) as process:
        # Each of the nine recordings has a duration and two feature variants. Further cache entries are task results.
        wait_until(lambda: process.poll() is not None or len(list(home.rglob("*.npz"))) >= 9 * 3 + 2, 600, 0.01)
        assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert not (tmp_path / "results.csv").exists()

    lines = [line for line in cli(*arguments).stderr.splitlines() if line.endswith("from the cache")]
    assert lines[1].startswith("Computing features: 0 done")
    assert not lines[-1].endswith(" 0 from the cache")
    assert read_results(tmp_path) == reference_results


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", **settings) as local_cluster:
        yield local_cluster


def test_dask_cluster_gives_equal_results(cli, manifest, reference_results, tmp_path, cluster):
    task_count, address = cluster.scheduler.n_tasks, cluster.scheduler_address
    cli("evaluate", *GRID_ARGUMENTS, "--manifest", manifest, "--out", tmp_path, "--scheduler", address)
    assert cluster.scheduler.n_tasks >= task_count + 12
    assert read_results(tmp_path) == reference_results


def test_archive_and_manifest_give_equal_results(cli, manifest, reference_results, tmp_path):
    assert "no labelled recordings" in cli("evaluate", *GRID_ARGUMENTS, "--out", tmp_path, check=False).stderr
    cli("import", "--manifest", manifest)
    cli("evaluate", *GRID_ARGUMENTS, "--out", tmp_path, "--jobs", 1)
    assert read_results(tmp_path) == reference_results


@pytest.mark.parametrize(
    ("arguments", "files", "message"),
    [
        (["moore", "--devices", "feet"], ["0-0", "1-0"], "--devices takes one or more of"),
        (["live", "--recipe", "moore knn"], ["0-0", "1-0"], "one name and then settings"),
        (["live"], ["0-0", "0-0"], "the same recording twice"),
        (["live"], ["0-0", "0-1"], "two or more people"),
        (["privacy"], ["0-0", "1-0"], "a further recording"),
        (["behavr"], ["0-0", "1-9"], "1-9.parquet"),
    ],
)
def test_invalid_input_is_reported(cli, manifest, tmp_path, arguments, files, message):
    bad_manifest = write_manifest(
        tmp_path / "m.csv", [(manifest.parent / f"{file}.parquet", file[0], "") for file in files]
    )
    result = cli("evaluate", *arguments, "--manifest", bad_manifest, "--out", tmp_path, "--jobs", 1, check=False)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]


def test_recording_repeated_within_one_role_is_left_out(home, manifest, tmp_path):
    rows = [(manifest.parent / "0-0.parquet", "0", role) for role in ("test", "test", "enrol")]
    warnings = []
    assert len(list_manifest_inputs(Home(), write_manifest(tmp_path / "a.csv", rows[:2], "role"), warnings.append)) == 1
    assert "the second is left out" in warnings[0]
    with pytest.raises(WearerError, match="tested on its training data"):
        list_manifest_inputs(Home(), write_manifest(tmp_path / "b.csv", rows[1:], "role"), warnings.append)


def test_nan_clip_duration_is_rejected(cli):
    result = cli("evaluate", "live", "--seconds", "nan", check=False)
    assert result.returncode == 2
    assert "--seconds" in result.stderr.splitlines()[-1]


def test_running_job_does_not_recreate_a_deleted_cache(home):
    path = StudyCache(Home()).get_path("key")
    shutil.rmtree(home / "cache" / "studies")
    with pytest.raises(WearerError, match="was deleted"):
        save_result(path, {})
    assert not (home / "cache" / "studies").exists()


def test_code_version_covers_source_and_data_files_but_not_bytecode(tmp_path, monkeypatch):
    monkeypatch.setattr(wearer_models, "__file__", str(tmp_path / "__init__.py"))

    def write_and_compute_version(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
        return compute_code_version()

    versions = [write_and_compute_version(name, text) for name in ("__init__.py", "population/a.npz") for text in "12"]
    assert len(set(versions)) == 4
    assert write_and_compute_version("__pycache__/a.pyc", "3") == versions[-1]


def test_service_uses_the_given_home_and_prints_nothing(home, manifest, tmp_path, capfd):
    study = LiveStudy({"knn": create_recipe("moore", {"classifier": "knn"})})
    messages, progress = [], SilentProgress()
    progress.report_message = messages.append
    result = run_study(Home(tmp_path / "other"), study, StudyOptions(None, manifest, job_count=1), "", progress)
    assert result.report.summary[0].startswith("knn: ")
    assert {row[3] for row in result.tables["trials"].rows} == set(NAMES)
    assert messages[0].startswith("Reading recordings: 9 done")
    assert capfd.readouterr() == ("", "")
    assert list((tmp_path / "other").rglob("*.npz"))
    assert not home.exists()


def test_app_groups_are_read_from_a_spreadsheet_export(tmp_path):
    path = tmp_path / "groups.csv"
    path.write_text('My groups\r\nGroup;App\r\nSocial;VRChat\r\n\r\nsocial;"Rec; Room"\r\n', "utf-8-sig")
    assert read_app_groups(path) == {"vrchat": "Social", "recroom": "Social"}
    path.write_text("app,group\nVRChat,Social\nvr chat,Other\n")
    with pytest.raises(WearerError, match="line 3: vr chat is already in the group Social"):
        read_app_groups(path)


def test_households_take_members_from_a_second_manifest(cli, manifest, tmp_path):
    first, other = (
        write_manifest(
            tmp_path / f"{name}.csv", [(manifest.parent / f"{file}.parquet", user, "") for file, user in rows]
        )
        for name, rows in {
            "first": [("0-0", "a"), ("0-1", "a"), ("1-0", "b"), ("1-1", "b")],
            "other": [("2-0", "a")],
        }.items()
    )
    arguments = ["evaluate", "households", "--manifest", first, "--out", tmp_path / "out", "--recipe", KNN_RECIPE]
    cli(*arguments, "--other", other, "--conditions", "cross_app,faulty", "--rounds", 1, "--jobs", 1)
    values = {(row["row"], row["column"]): float(row["value"]) for row in read_results(tmp_path / "out")}
    # A closed-set recipe names every impostor. `faulty` has none, because both people are members.
    assert values["cross_app", "impostor_named"] == 100
    assert ("faulty", "named") in values
    assert ("faulty", "impostor_named") not in values
    assert "recordings of the first dataset" in cli(*arguments, "--other", first, check=False).stderr


@pytest.fixture
def plugin_directory(tmp_path):
    """A directory with the example defence of the documentation."""
    page = (Path(__file__).parents[4] / "docs" / "defences.md").read_text("utf-8")
    (tmp_path / "drift.py").write_text(page.split("```python\n")[1].split("```")[0])
    return tmp_path


def test_defence_plugin_is_swept_and_cached_by_its_code(cli, plugin_directory, cluster):
    rows = []
    for file, user in itertools.product(("0", "1"), ("0", "1")):
        path = plugin_directory / f"{user}-{file}.parquet"
        write_table(path, simulate(int(user), 22, rate=20, seed=int(file)), ("time_s", *CHANNELS[:7]))
        rows.append((path, user, ""))
    arguments = ["evaluate", "privacy", "--manifest", write_manifest(plugin_directory / "m.csv", rows), "--jobs", 1]
    arguments += ["--recipe", KNN_RECIPE, "--defence", "drift:create_filter=0.001,0.1", "--out", "out"]

    def run_audit(*options):
        log = cli(*arguments, *options, cwd=plugin_directory).stderr
        return read_results(plugin_directory / "out"), "Measuring distortion: 0 done" in log

    results, _ = run_audit()
    errors = [
        float(row["value"]) for row in results if (row["analysis"], row["column"]) == ("custom", "Position error")
    ]
    assert errors[1] == pytest.approx(100 * errors[0], rel=0.02)
    assert (plugin_directory / "out" / "tradeoff-against-the-position-error.svg").exists()
    assert run_audit() == (results, True)
    with (plugin_directory / "drift.py").open("a") as file:
        file.write("UNUSED = 1\n")
    task_count = cluster.scheduler.n_tasks
    assert run_audit("--scheduler", cluster.scheduler_address) == (results, False)
    assert cluster.scheduler.n_tasks > task_count


def test_export_applies_a_defence_and_does_not_overwrite_unasked(cli, home, plugin_directory):
    samples = concatenate_samples(simulate(0, 10, rate=72))
    Wearer(home).add([samples], "Ada")
    path = plugin_directory / "out.parquet"
    arguments = ["export", json.loads(cli("recordings", "--json").stdout)["id"], path]
    cli(*arguments, "--defence", "height=0.05+no-face")
    shared = concatenate_samples(read_parquet(path))
    assert np.std(shared.values[:, 1] - samples.values[:, 1]) == pytest.approx(0.05, rel=0.2)
    assert np.isnan(shared.values[:, PARTS["face"].columns]).all()
    content = path.read_bytes()
    assert cli(*arguments, check=False).returncode == cli(*arguments, input="n\n", check=False).returncode == 1
    assert path.read_bytes() == content
    cli(*arguments, "--force", "--defence", "drift:create_filter=0", cwd=plugin_directory)
    np.testing.assert_array_equal(concatenate_samples(read_parquet(path)).values, samples.values)
