import pytest

from wearer.sources.versions import check_source_version

TRAINED_VERSIONS = {"alvr": ["20.13.0", "20.14.1"]}


@pytest.mark.parametrize(
    ("source", "version", "trained_versions", "expected"),
    [
        ("alvr", "20.14.1", TRAINED_VERSIONS, None),
        ("alvr", None, TRAINED_VERSIONS, None),
        (None, "21.0.0", TRAINED_VERSIONS, None),
        ("alvr", "21.0.0", {}, None),
        ("alvr", "21.0.0", TRAINED_VERSIONS, "this is alvr 21.0.0, but the model was trained on 20.13.0, 20.14.1"),
        ("example", "1", {"alvr": ["20.14.1"]}, "this is example 1, but the model was trained on alvr 20.14.1"),
    ],
)
def test_warning_names_stream_and_trained_versions(source, version, trained_versions, expected):
    assert check_source_version(source, version, trained_versions) == expected
