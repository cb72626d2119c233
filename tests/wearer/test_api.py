import copy
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wearer
from harness import simulate_samples
from wearer import Samples, WearerError


def test_session_rejects_samples_of_the_wrong_shape(trained):
    with pytest.raises(WearerError, match="482 values"):
        trained.model().session().feed(Samples([0.0], [[1.0, 2.0]]))


def test_documented_examples_print_the_expected_output(home, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
    examples = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    output = subprocess.check_output([sys.executable, "-c", examples], cwd=tmp_path, text=True, timeout=200)
    assert output.splitlines() == re.findall(r"# prints: (.*)", examples)


def test_subscription_next_returns_a_dict_or_none(trained, daemon, cli):
    daemon()
    with trained.subscribe() as subscription:
        assert subscription.next(timeout_s=0.1) is None
        cli("pause")
        assert subscription.next(timeout_s=60)["event"] == "paused"


def test_dataframe_round_trip_is_exact():
    samples = simulate_samples(0, 1)
    pc_time_ns = np.where(np.arange(len(samples)) == 2, -1, 2**60 + np.arange(len(samples)))
    samples = copy.replace(samples, markers={3: "recenter"}, pc_time_ns=pc_time_ns)
    restored = wearer.from_dataframe(wearer.to_dataframe(samples).assign(note=object()).set_index("time_s"))
    for name in ("time", "values", "markers", "pc_time_ns"):
        np.testing.assert_equal(getattr(restored, name), getattr(samples, name))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"head_px": [0.0]}, "no column time_s"),
        ({"time_s": [0.0], "HeadX": [0.0]}, "no values in a column"),
        ({"time_s": [0.0], "head_px": ["left"]}, "the column head_px has the type"),
        ({"time_s": pd.to_timedelta([1], "s"), "head_px": [0.0]}, "number of seconds"),
    ],
)
def test_invalid_dataframe_is_reported(columns, message):
    with pytest.raises(WearerError, match=message):
        wearer.from_dataframe(pd.DataFrame(columns))


def test_features_and_scores_have_a_row_for_each_block_event(trained, cli, tmp_path):
    recording_id, path = trained.recordings()[0].id, tmp_path / "features.parquet"
    samples, model = trained.read(recording_id), trained.model()
    cli("features", recording_id, path)
    pd.testing.assert_frame_equal(pd.read_parquet(path), model.features(samples))
    votes, scores = [e for e in model.identify(samples) if e["event"] == "vote"], model.compute_scores(samples)
    assert list(scores.index) == list(pd.read_parquet(path).t) == pytest.approx([v["t"] for v in votes], abs=1e-3)
    assert scores.iloc[-1].idxmax() == votes[-1]["best"]
    assert "not overwritten" in cli("features", recording_id, path, check=False, input="n\n").stderr
