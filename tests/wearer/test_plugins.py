"""The examples of docs/plugins.md and docs/tutorial.md, and what plug-ins promise about storage, caches and Dask."""

import copy
import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import wearer
from harness import PERSON_NAMES, simulate_samples
from wearer import FeatureSet, WearerError
from wearer.formats.npz import read_arrays, write_arrays

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS_DIRECTORY / page).read_text("utf-8"), re.DOTALL)


def read_commands(*blocks):
    return [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]


def simulate_head(person_index, duration_s, seed):
    frame = wearer.to_dataframe(wearer.simulate(person_index, duration_s, 30, seed))
    return wearer.from_dataframe(frame.filter(regex="^(time_s|head_[pq].)$"))


@pytest.fixture
def workspace(home, tmp_path, monkeypatch):
    """A working directory with the documented plug-ins and run.parquet, and a home with three people's heads."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    module_names = []
    for source in read_code_blocks("plugins.md", "python"):
        module_names.append(re.match(r'"""(\w+)\.py', source)[1])
        Path(f"{module_names[-1]}.py").write_text(source)
    for index, name in enumerate(PERSON_NAMES):
        for seed, role in enumerate(("enrol", "test")):
            wearer.Wearer().add(simulate_head(index, 25, seed), name, role=role)
    wearer.save(simulate_head(1, 10, 5), "run.parquet")
    yield wearer.Wearer()
    for name in module_names:
        sys.modules.pop(name, None)


@pytest.fixture
def installed_environment(workspace, tmp_path):
    """The environment in which the documented pyproject.toml is installed in editable mode."""
    project = tomllib.loads(read_code_blocks("plugins.md", "toml")[0])["project"]
    (directory := tmp_path / "my_method-1.dist-info").mkdir()
    (directory / "METADATA").write_text("Name: my-method\nVersion: 1\n")
    sections = (f"[{g}]\n{name} = {value}\n" for g, e in project["entry-points"].items() for name, value in e.items())
    (directory / "entry_points.txt").write_text("".join(sections))
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}


def test_documented_plugins_give_equal_results_on_a_cluster_without_their_modules(workspace, cli, tmp_path):
    distributed = pytest.importorskip("distributed")
    commands = read_commands(*read_code_blocks("plugins.md", "sh")[:-1])
    cli(*next(command for command in commands if command[0] == "features"))
    assert list(pd.read_parquet("sway.parquet"))[:3] == ["t", "height", "height_std"]
    recipes = [argument for command in commands if command[0] == "evaluate" for argument in command[2:]]
    cli("evaluate", "live", *recipes, "--jobs", 1, "--seconds", 10, "--out", "local")
    results = pd.read_csv("local/results.csv")
    error_rates = results[results.row == "EER"].set_index("column").value
    assert list(error_rates.index) == recipes[1::2]
    assert error_rates["linear:LDA"] < 25

    shutil.rmtree(workspace.home.root / "cache")
    os.chdir(workspace.home.root)  # The worker must not find the modules in its working directory.
    settings = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", **settings) as cluster:
        options = ["--jobs", 1, "--seconds", 10, "--out", "remote", "--scheduler", cluster.scheduler_address]
        cli("evaluate", "live", *recipes, *options, cwd=tmp_path)
        assert cluster.scheduler.n_tasks >= 12
    for name in ("results.csv", "trials.csv"):
        assert (tmp_path / "remote" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()


def test_installed_plugins_are_trained_and_loaded(installed_environment, cli):
    for command in read_commands(read_code_blocks("plugins.md", "sh")[-1]):
        output = cli(*command, *["--json"] * (command[0] == "identify"), env=installed_environment).stdout
        if command[0] == "identify":
            votes = [event for event in map(json.loads, output.splitlines()) if event["event"] == "vote"]
            assert votes[-1]["user"] == PERSON_NAMES[1]


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("centroid:CentroidRecipe", {}, "'centroid' is not installed"),
        ("sway:SWAY", {}, "'sway:SWAY' is not installed"),
        ("classifier", {"features": FeatureSet(["count"], len)}, "passed as an object"),
        ("moore", {"classifier": "linear:LDA"}, "would need pickle"),
    ],
)
def test_training_refuses_a_model_that_could_not_be_loaded(workspace, recipe, settings, message):
    with pytest.raises(WearerError, match=message):
        workspace.train(recipe, **settings)
    assert not list(workspace.home.root.rglob("*.npz"))


@pytest.mark.parametrize(
    "change",
    [
        {"recipe": "centroid:CentroidRecipe"},
        {"recipe": "classifier", "settings": {"features": "sway:SWAY"}},
        {"settings": {"classifier": "linear:LDA"}},
    ],
)
def test_loading_a_model_does_not_import_the_module_that_it_names(workspace, tmp_path, change):
    path = workspace.home.get_model_path(workspace.train("moore", classifier="knn").id)
    arrays = read_arrays(path)
    document = json.loads(arrays["wearer_card"].tobytes()) | change
    with path.open("wb") as file:
        write_arrays(file, arrays | {"wearer_card": np.frombuffer(json.dumps(document).encode(), np.uint8)})
    sys.path.append(str(tmp_path))
    with pytest.raises(WearerError, match="is not installed"):
        workspace.model()
    assert not {"centroid", "sway", "linear"} & sys.modules.keys()


@pytest.mark.parametrize("reference", ["centroid:CentroidRecipe", "sway:SWAY", "linear:LDA"])
def test_cache_keys_are_stable_across_processes_and_change_with_the_code(workspace, reference):
    def get_keys():
        recipe = wearer.create_recipe(reference)
        return [repr(recipe), recipe.feature_key]

    path = Path(f"{reference.partition(':')[0]}.py")
    path.write_text(
        path.read_text().replace(
            "LDA = make_pipeline(", "class Scaler(StandardScaler): pass\nLDA = make_pipeline(Scaler(), "
        )
    )
    original_keys = get_keys()
    script = f"import wearer; r = wearer.create_recipe({reference!r}); print(repr(r), r.feature_key, sep='\\n')"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == original_keys
    path.write_text(path.read_text() + "GAIN = 2\n")
    edited_keys = get_keys()
    importlib.reload(sys.modules[path.stem])
    key_counts = [len(set(keys)) for keys in zip(original_keys, edited_keys, get_keys(), strict=True)]
    assert key_counts == [3, 1 if path.stem == "linear" else 3]


@pytest.mark.parametrize(
    "classifier",
    [
        ExtraTreesClassifier(20),
        GaussianNB,
        make_pipeline(StandardScaler(), SVC()),
        make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo")),
        make_pipeline(StandardScaler(), OutputCodeClassifier(LogisticRegression(), code_size=8)),
    ],
)
def test_any_classifier_gives_reproducible_scores(workspace, classifier):
    samples = wearer.load("run.parquet")
    first, second = (workspace.fit(classifier).compute_scores(samples) for _ in range(2))
    assert first.iloc[-1].idxmax() == PERSON_NAMES[1]
    assert np.exp(first).sum(axis=1).to_numpy() == pytest.approx(1)
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (LinearRegression(), "not a scikit-learn classifier"),
        (MultinomialNB(), "the classifier MultinomialNB failed: ValueError: Negative values"),
        (FeatureSet(["a", "b"], len), "returned 1 values for 2 names"),
        (FeatureSet(["a"], lambda block: block.height), "failed: AttributeError"),
        ("sway:compute_sway", "not a subclass of Recipe"),
        ("sway:missing", "failed to load"),
    ],
)
def test_faulty_plugin_is_reported(workspace, source, message):
    with pytest.raises(WearerError, match=message):
        workspace.fit(source)


def test_feature_set_gets_overlapping_blocks_that_do_not_span_a_break():
    samples = copy.replace(simulate_samples(0, 7, rate_hz=10)[:60], time=np.arange(60) / 10, markers={30: "recenter"})
    feature_set = FeatureSet(["start_s"], lambda block: [block.time[0]])
    table = wearer.compute_features(samples, feature_set, block_s=2, hop_s=1)
    assert table.start_s.tolist() == pytest.approx([0, 0, 1, 3, 3, 4], abs=0.11)
    batches = (samples[row : row + 7] for row in range(0, 60, 7))
    pd.testing.assert_frame_equal(wearer.compute_features(batches, feature_set, block_s=2, hop_s=1), table)


def test_tutorial_runs_on_simulated_people(home, tmp_path):
    for seed, scene in enumerate(("alameda", "london")):
        (directory := tmp_path / "dataset" / scene).mkdir(parents=True)
        for index in range(3):
            wearer.save(simulate_head(index, 25, seed), directory / f"user{index}_{scene}.csv")
    script = "\n".join(read_code_blocks("tutorial.md", "python"))
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "Skipped" not in output
    assert float(re.search(r"mine +([\d.]+)", output)[1]) < 25
    assert "Moore et al." in (tmp_path / "det.svg").read_text("utf-8")
    assert (tmp_path / "study" / "scores-det-curve.svg").exists()
