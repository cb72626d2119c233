import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from wearer.importers.diagnostics import generate_layout_template
from wearer.importers.discovery import discover_sources
from wearer.importers.layouts import load_layout, load_layouts
from wearer_models.core.channels import PARTS
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import concatenate_samples


@pytest.fixture
def write_file(tmp_path):
    """Write `content` to `tmp_path / name`. With `rows`, `content` is the header of a CSV file."""

    def write_file(name, content, rows=None):
        if rows is not None:
            content = "".join(",".join(map(str, row)) + "\n" for row in [content, *rows])
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
        return path

    return write_file


@pytest.fixture
def messages():
    """The warnings and progress messages of `read_recordings`."""
    return []


@pytest.fixture
def read_recordings(write_file, messages):
    """Read all recordings under `path`, with the layout `layout_toml` or else the built-in layouts."""

    def read_recordings(path, layout_toml=None):
        layouts = [load_layout(write_file("custom.toml", layout_toml))] if layout_toml else load_layouts(Path("absent"))
        result = discover_sources([path], layouts)
        if result.errors:
            raise WearerError(result.errors[0])
        recordings = [batches for source in result.sources for batches in source.read_recordings(messages.append)]
        return list(map(concatenate_samples, recordings))

    return read_recordings


@pytest.fixture
def generate_unity_csv():
    """Return the text of one device's file in the layout unity-per-device, with `row_count` rows at 100 Hz."""

    def generate_unity_csv(row_count=30, start_ns=5_000_000, x=0.5):
        lines = [f"{start_ns + 10_000_000 * row},0.0,{x},1.5,{row / 8},0.0,90.0,0.0,\r\n" for row in range(row_count)]
        return "timeStampNs,gameTime,posX,posY,posZ,rotX,rotY,rotZ,\r\n" + "".join(lines)

    return generate_unity_csv


@pytest.fixture
def assert_poses_equal():
    """Assert that the poses `actual` and `expected` are equal within `tolerance`, up to the quaternions' signs."""

    def assert_poses_equal(actual, expected, tolerance=1e-4):
        actual, expected = (np.array(poses, float).reshape(-1, 7) for poses in (actual, expected))
        actual[:, 3:] *= np.sign(np.sum(actual[:, 3:] * expected[:, 3:], axis=1, keepdims=True))
        np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)

    return assert_poses_equal


@pytest.fixture
def walk():
    """A recording table of one second at 72 Hz. The wearer walks forward at 1 m/s, looking 10 degrees down."""
    time = np.arange(72) / 72
    heading = Rotation.from_euler("y", -30, degrees=True)
    rotation = (heading * Rotation.from_euler("x", -10, degrees=True)).as_quat()
    head = heading.apply(np.outer(time, [0, 0, -1])) + np.array([0, 1.65, 0])
    columns = {"time_s": time}
    for device, offset in {"head": [0, 0, 0], "left": [-0.2, -0.4, -0.3], "right": [0.2, -0.4, -0.3]}.items():
        poses = np.hstack([head + heading.apply(offset), np.tile(rotation, (72, 1))])
        columns |= dict(zip(PARTS[device].channels, poses.T, strict=True))
    return pd.DataFrame(columns)


@pytest.fixture
def infer_layout():
    """Return the parsed layout template that `wearer import` prints for `path`, or None."""

    def infer_layout(path):
        template = generate_layout_template(discover_sources([path], []).unmatched_files)
        return template and tomllib.loads("\n".join(template[1]))

    return infer_layout
