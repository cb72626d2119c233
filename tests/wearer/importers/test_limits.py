"""Tests of the limits on files, with `wearer import` as a process."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import WEARER_COMMAND, parse_json_lines
from wearer.importers.reader import read_samples
from wearer_models.core.errors import WearerError

MEMORY_LIMIT_BYTES = 1_000_000_000


def create_table(time, **columns):
    return pa.table({"time_s": time, **columns})


def write_repeatedly(path, table, repeat_count, **options):
    with pq.ParquetWriter(path, table.schema, compression="zstd", store_schema=False, **options) as writer:
        for _ in range(repeat_count):
            writer.write_table(table)


def write_invalid_files(directory):
    """Write files that exceed a limit to `directory`. Return the expected error by file name."""
    time, zeros = np.arange(8192) / 72, np.zeros(1_000_000)
    long_texts = pa.DictionaryArray.from_arrays(np.zeros(8192, np.int32), ["x" * 1_000_000])
    write_repeatedly(directory / "marker.parquet", create_table(time, marker=long_texts), 1)
    write_repeatedly(directory / "text.parquet", create_table(time, head_px=long_texts), 1)
    prefixed = create_table(time[:40], marker=["x" * 1_000_000] * 40)
    options = {"use_dictionary": False, "column_encoding": {"marker": "DELTA_BYTE_ARRAY"}}
    write_repeatedly(directory / "prefix.parquet", prefixed, 1, **options)
    write_repeatedly(directory / "page.parquet", create_table([0.0], marker=["x" * 70_000_000]), 1)
    write_repeatedly(directory / "list.parquet", create_table([0.0], head_px=[zeros]), 1)
    write_repeatedly(directory / "rows.parquet", create_table(zeros), 5)
    write_repeatedly(directory / "rate.parquet", create_table(zeros[:1000]), 11)
    write_repeatedly(directory / "milliseconds.parquet", create_table(time * 1000), 1)
    write_repeatedly(directory / "epoch.parquet", create_table(time * 1000 + 1.7e12), 1)
    (directory / "rate.csv").write_text("time_s\n" + "0\n" * 20_000)
    (directory / "microseconds.csv").write_text("time_s\n" + "".join(f"{row * 13889}\n" for row in range(72)))
    return {
        "marker.parquet": "a marker is longer than 200 characters",
        "text.parquet": "a head_px is longer than 200 characters",
        "prefix.parquet": "a marker is longer than 200 characters",
        "page.parquet": "decompress to 70.0 MB",
        "list.parquet": "nested type",
        "rows.parquet": "5,000,000 rows in",
        "rate.parquet": "more than 10,000 rows are within one second",
        "rate.csv": "more than 10,000 rows are within one second",
        "milliseconds.parquet": "the time unit is wrong: the values appear to be milliseconds",
        "microseconds.csv": "the time unit is wrong: the values appear to be microseconds",
        "epoch.parquet": "check the time unit",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -d")
def test_files_past_a_limit_are_rejected_under_a_memory_limit(home, tmp_path):
    (directory := tmp_path / "files").mkdir()
    expected_errors = write_invalid_files(directory)
    pq.write_table(create_table(np.arange(30_000) / 9000, marker=["x" * 200] * 30_000), directory / "valid.parquet")
    script = f'ulimit -d {MEMORY_LIMIT_BYTES // 1024} && exec "$@"'
    result = subprocess.run(
        ["sh", "-c", script, "sh", *WEARER_COMMAND, "import", directory], capture_output=True, text=True
    )
    assert result.returncode == 1
    for name, expected in expected_errors.items():
        assert any(f"/{name}" in line and expected in line for line in result.stderr.splitlines()), result.stderr
    assert f"1 recording imported; {len(expected_errors)} could not be read" in result.stderr
    assert "30,000 samples" in result.stdout


def test_stray_timestamp_does_not_count_as_duration(cli, tmp_path):
    time = np.arange(720) / 72
    time[300] = 1e9
    pq.write_table(create_table(time), tmp_path / "a.parquet")
    cli("import", tmp_path / "a.parquet")
    (recording,) = parse_json_lines(cli("recordings", "--json").stdout)
    assert (recording["samples"], round(recording["seconds"])) == (720, 10)


def test_limits_apply_to_identify_and_replay(tmp_path):
    pq.write_table(create_table(np.arange(72) * 13.9), path := tmp_path / "a.parquet")
    with pytest.raises(WearerError, match="milliseconds"):
        list(read_samples(path, tmp_path, pytest.fail))
