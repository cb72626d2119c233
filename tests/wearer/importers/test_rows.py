"""Tests of CSV dialects and of invalid files."""

import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wearer.formats import tables
from wearer.importers import header, progress
from wearer.importers.reader import read_samples
from wearer_models.core.channels import CHANNEL_COUNT
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import MISSING_COUNTER, Samples, concatenate_samples

REUSE_FIXTURES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def map_lines(transform):
    return lambda text: "".join(transform(line) + "\n" for line in text.splitlines())


def replace_in_line(line_number, old, new):
    def transform(text):
        lines = text.splitlines()
        lines[line_number - 1] = lines[line_number - 1].replace(old, new, 1)
        return "\n".join(lines) + "\n"

    return transform


def format_tuples(template, delimiter=","):
    def transform(text):
        rows = [line.split(",") for line in text.splitlines()[1:]]
        rows = [[*row[:2], template.format(", ".join(row[2:5])), template.format(", ".join(row[5:8]))] for row in rows]
        return "\n".join(map(delimiter.join, [["Timestamp(ns)", "GameTime", "Position", "Rotation"], *rows]))

    return transform


VALID_VARIANTS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "old Mac line ends": lambda text: text.replace("\r\n", "\r"),
    "doubled line ends": lambda text: text.replace("\r\n", "\r\r\n"),
    "no last line end": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "capitals": str.upper,
    "names as words": lambda text: text.replace("pos", "Pos "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "decimal commas and a gap": lambda text: text.replace(",", ";").replace(".", ",") + ";;;\n",
    "quotes": map_lines(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "reversed columns": map_lines(lambda line: ",".join(line.split(",")[::-1])),
    "unnamed last column": lambda text: text.replace("0,\r\n", "0,7\r\n"),
    "a header at every flush": replace_in_line(9, "", "timeStampNs,gameTime,posX,posY,posZ,rotX,rotY,rotZ,\n"),
    "title": lambda text: "sep=,\nStudy 4, day 2\n\n" + text,
    "empty rows": replace_in_line(9, "", " \n,,,\n# paused\n"),
    "text over two lines": replace_in_line(5, "0.0", '"a\nb, c"'),
    "a tuple in an unused column": replace_in_line(2, ",0.0,", ',"(1, 2, 3)",'),
    "plus signs and exponents": lambda text: text.replace("1.5,", "+15E-1,"),
    "tuples": lambda text: format_tuples("({})")(text) + "\n",
    "quoted tuples": format_tuples('"({})"'),
    "tuples between semicolons": format_tuples("({})", ";"),
}
INVALID_VARIANTS = {
    "line 7: posY is 'tall'": replace_in_line(7, "1.5", "tall"),
    r"line 7: posY is '\(1.5\)'": replace_in_line(7, "1.5", "(1.5)"),
    "line 7: posY is '1,500'": replace_in_line(7, "1.5", '"1,500"'),
    "line 2: the row has 10 cells where 8": replace_in_line(2, "1.5", "1,5"),
    "line 7: the row has 7 cells where 8": replace_in_line(7, "0.0,0.5,", ""),
    "line 3: timeStampNs is '', which is not a timestamp": replace_in_line(3, "15000000", ""),
    "line 3: timeStampNs is '1e300', which is not a timestamp": replace_in_line(3, "15000000", "1e300"),
    "line 7: a quote": replace_in_line(7, "90.0,0.0,", '90.0,0.0,"'),
    "line 2: .* save it with semicolons": lambda text: text.replace(".", ","),
    "line 1: there is data above the header": lambda text: "1,2,3,4,5,6,7,8\n" + text,
    "line 1: two columns are named posX": lambda text: text.replace("gameTime", "POSX"),
    "it lacks posZ": lambda text: text.replace("posZ", "depth"),
    "quaternions and not Euler angles": lambda text: text.replace("gameTime", "rotW"),
    "Hz; time_unit is wrong": lambda text: text.replace("000000,", ","),
    "sort the rows": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
    "contains no samples": lambda text: text.splitlines()[0],
    "is empty": lambda text: "\n",
    "not UTF-8": lambda text: text.encode("utf-16-le").decode(),
    "no line of column names": lambda text: text.partition("\n")[2],
    "a line of more than": lambda text: text + "1" * 5_000_000,
    "more than 10,000 columns": lambda text: "a," * 20_000,
}


@pytest.fixture(params=[2_000_000, 100], ids=["one chunk", "many chunks"])
def chunk_length(request, monkeypatch):
    monkeypatch.setattr(header, "_CHUNK_LENGTH", request.param)


@pytest.mark.parametrize("variant", VALID_VARIANTS)
def test_csv_variants_give_the_same_samples(
    variant, write_file, read_recordings, generate_unity_csv, messages, assert_poses_equal, chunk_length
):
    (samples,) = read_recordings(write_file("Head.csv", VALID_VARIANTS[variant](generate_unity_csv())))
    np.testing.assert_allclose(samples.time, np.arange(30) / 100)
    assert_poses_equal(samples.values[:, :7], [[0.5, 1.5, -row / 8, 0, -(0.5**0.5), 0, 0.5**0.5] for row in range(30)])
    assert not messages


@pytest.mark.parametrize("message", INVALID_VARIANTS)
def test_invalid_file_error_names_line_and_cause(
    message, write_file, read_recordings, generate_unity_csv, chunk_length
):
    with pytest.raises(WearerError, match=rf"Head\.csv.*{message}"):
        read_recordings(write_file("Head.csv", INVALID_VARIANTS[message](generate_unity_csv())))


def test_line_numbers_are_correct_after_irregular_rows(write_file, read_recordings, generate_unity_csv):
    text = replace_in_line(700, "", ",,,\n")(
        replace_in_line(1500, "0.0", '"a\nb"')(replace_in_line(2345, "1.5", "tall")(generate_unity_csv(3000)))
    )
    with pytest.raises(WearerError, match="line 2347: posY is 'tall'"):
        read_recordings(write_file("Head.csv", text))
    (samples,) = read_recordings(write_file("Head.csv", text.replace("tall", "1.5")))
    assert samples.values[:, 2].tolist() == [-row / 8 for row in range(3000)]


def test_quaternion_tuple_is_not_parsed_as_euler_angles(write_file, read_recordings):
    with pytest.raises(WearerError, match="Rotation"):
        read_recordings(write_file("Head.csv", "Timestamp(ns),Position,Rotation\n0,(0, 1, 0),(0, 0, 0, 1)\n"))


def test_truncated_last_line_is_skipped_with_a_warning(write_file, read_recordings, generate_unity_csv, messages):
    assert len(read_recordings(write_file("Head.csv", generate_unity_csv() + "305000000,0.0,0."))[0]) == 30
    assert "line 32: skipped the last line" in messages[0]


def test_missing_values_are_untracked(write_file, read_recordings, generate_unity_csv):
    text = replace_in_line(4, "1.5", "Infinity")(
        replace_in_line(3, "1.5", "NA")(replace_in_line(2, "1.5", "")(generate_unity_csv()))
    )
    assert np.isnan(read_recordings(write_file("Head.csv", text))[0].values[:, 1]).tolist() == [True] * 3 + [False] * 27


def test_slow_reading_reports_progress(write_file, read_recordings, generate_unity_csv, monkeypatch, messages):
    monkeypatch.setattr(progress, "REPORT_INTERVAL_S", 0)
    read_recordings(write_file("Head.csv", generate_unity_csv()))
    assert "30 rows so far" in messages[0]


@pytest.mark.parametrize("suffix", ["", ",,\n"], ids=["regular", "irregular"])
def test_csv_table_round_trip_is_bit_exact(suffix, tmp_path, messages):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 2**32, (200, CHANNEL_COUNT), np.uint32).view(np.float32)
    values[np.isnan(values)] = np.nan
    values[0, :5] = [7.038531e-26, -0.0, np.inf, -np.inf, 1e-45]
    markers = {0: "recenter", 3: '=1+1,"x"\ny', 4: "NA", 9: "Zoë"}
    seq = np.where(np.arange(200) % 9, np.arange(200), MISSING_COUNTER)
    samples = Samples(rng.normal(0, 1e6, 200), values, markers, seq, rng.integers(2**60, 2**63, 200))
    tables.write_table(path := tmp_path / "table.csv", [samples], tables.get_required_columns([samples]))
    path.write_bytes(path.read_bytes() + suffix.encode())
    actual = concatenate_samples(read_samples(path, tmp_path, messages.append))
    assert actual.markers == markers
    for name in ("time", "values", "seq", "pc_time_ns"):
        assert getattr(actual, name).tobytes() == getattr(samples, name).tobytes()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time_s,head_px\n0,1\n1", "line 3: the row has 1 cells"),
        ("time_s,head_px\n0,1\ntime_s,head_px\n0,1\n", "header twice"),
        ("time_s,seq\n0,1.5\n", "line 2: seq is '1.5'"),
        ("time_s,seq\n0,99999999999999999999\n", "not a 64-bit integer"),
        ("Time (s),x,y,z\n0,1,2,3\n", "its columns are Time (s), x, y, z"),
    ],
)
def test_invalid_table_is_rejected(text, message, write_file, read_recordings):
    with pytest.raises(WearerError, match=re.escape(message)):
        read_recordings(write_file("table.csv", text))


FRAGMENTS = st.sampled_from([*',;\t"()\n\r\0 .-+e#9é\u0663', "", "nan", "1e999", "timeStampNs", "(1, 2, 3)", "\ufeff"])


@settings(REUSE_FIXTURES, max_examples=300)
@given(
    st.sampled_from(list(VALID_VARIANTS)),
    st.lists(st.tuples(st.integers(0, 400), st.integers(0, 9), FRAGMENTS), max_size=4),
)
def test_mutated_file_gives_valid_samples_or_wearer_error(
    write_file, read_recordings, generate_unity_csv, variant, edits
):
    text = VALID_VARIANTS[variant](generate_unity_csv(8))
    for start, length, fragment in edits:
        text = text[:start] + fragment + text[start + length :]
    try:
        recordings = read_recordings(write_file("Head.csv", text))
    except WearerError as error:
        assert "Head.csv" in str(error)
    else:
        assert recordings
        for samples in recordings:
            assert np.isfinite(samples.time).all()
            assert not np.isinf(samples.values).any()
