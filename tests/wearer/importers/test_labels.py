"""Tests of manifests and path patterns."""

from pathlib import Path

import pytest

from wearer.importers.manifest import ManifestEntry, read_manifest
from wearer.importers.patterns import PathPattern
from wearer_models.core.errors import WearerError


@pytest.mark.parametrize("delimiter", ",;\t")
def test_manifest_cells_remain_strings(delimiter, write_file, tmp_path):
    text = (
        "\ufeffOur study\n\nUser, File ,notes,Role,Dominant hand,app\n"
        "007,a.csv,x,Enroll,Left,Golf\n,,,\nNA,day 2\\b.csv,,TEST,,golf\n"
        f'"Zoë ""Z""",{tmp_path / "elsewhere" / "c.csv"}\n'
    )
    assert read_manifest(write_file("study/m.csv", text.replace(",", delimiter))) == [
        ManifestEntry(tmp_path / "study/a.csv", "007", "Golf", "enrol", None, "left"),
        ManifestEntry(tmp_path / "study/day 2/b.csv", "NA", "Golf", "test"),
        ManifestEntry(tmp_path / "elsewhere/c.csv", 'Zoë "Z"'),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"path,person\na,b\n", "needs the columns file and user, and has path, person"),
        (b"file,user\n", "lists no files"),
        (b"file,user\na,b\n\nc,\n", "line 4: the user is empty"),
        (b"file,user,role\na,b,maybe\n", "line 2: the role must be enrol or test"),
        (b"file,user\na,Smith, Jo\n", "line 2: there are more cells than columns"),
        (b'file,user\na,"b\nc,d\n', "line 2: unexpected end"),
        (b"file,user\na,Zo\xeb\n", "line 2: this is not UTF-8"),
        (b"file,user,USER\na,b,c\n", "two columns are named user"),
    ],
)
def test_invalid_manifest_is_rejected(text, message, tmp_path):
    (tmp_path / "m.csv").write_bytes(text)
    with pytest.raises(WearerError, match=message):
        read_manifest(tmp_path / "m.csv")


@pytest.mark.parametrize(
    ("pattern", "path", "labels"),
    [
        ("VRData/{user}/*/*", "x/VRData/A1/A1_0_3/Head.csv", {"user": "A1"}),
        ("{user}_{app}", "my_data/007_golf.CSV", {"user": "007", "app": "golf"}),
        ("{user}_{app}_*_*.csv", "101_12_1_8.csv", {"user": "101", "app": "12"}),
        ("study/{user}/**", "study/Zoë/a/b/c.csv", {"user": "Zoë"}),
        ("{user}/{user}_{role}/*", "a_b/a_b_test/Head.csv", {"user": "a_b", "role": "test"}),
    ],
)
def test_pattern_extracts_labels(pattern, path, labels):
    assert PathPattern(pattern).extract_labels(Path(path)) == labels


def test_mismatched_or_invalid_pattern_is_rejected():
    with pytest.raises(WearerError, match="does not match"):
        PathPattern("{user}_{app}").extract_labels(Path("my_data/anna.csv"))
    with pytest.raises(WearerError, match="needs at least one of"):
        PathPattern("{person}.csv")
