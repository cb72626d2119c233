"""Converts samples and features to and from files and pandas DataFrames."""

import os
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

lazy import pyarrow as pa

from wearer_models.core.errors import WearerError
from wearer_models.core.samples import Samples, concatenate_samples, split_batches, validate_samples
lazy from wearer.formats.tables import (
    COLUMN_TYPES,
    convert_from_arrow,
    convert_to_arrow,
    get_required_columns,
    write_table,
)
lazy from wearer_models.recipes.feature_table import compute_feature_table
lazy from wearer_models.recipes.registry import create_recipe

type DataFrame = Any
"""A `pandas.DataFrame`. pandas is an optional dependency."""


def import_pandas() -> Any:
    try:
        return import_module("pandas")
    except ModuleNotFoundError:
        raise WearerError("DataFrames need pandas; install Wearer with its extra `notebook`") from None


def validate_batches(samples: Samples | Iterable[Samples]) -> Iterator[Samples]:
    """Validate the caller's `samples` and split them into batches of bounded size."""
    return split_batches(map(validate_samples, [samples] if isinstance(samples, Samples) else samples))


def save(samples: Samples | Iterable[Samples], path: str | os.PathLike[str]) -> None:
    """Write `samples` to the recording table `path`, which ends in .parquet or .csv, and replace any such file."""
    if not (batches := list(validate_batches(samples))):
        raise WearerError(f"there are no samples to write to {os.fspath(path)}")
    write_table(Path(path), batches, get_required_columns(batches))


def to_dataframe(samples: Samples | Iterable[Samples]) -> DataFrame:
    """Return `samples` with the columns of a recording table. Channels that are never tracked are omitted."""
    types: Mapping[Any, Any] = {pa.int64(): import_pandas().Int64Dtype()}  # Floats would round `pc_time_ns`.
    return convert_to_arrow(concatenate_samples(validate_batches(samples))).to_pandas(types_mapper=types.get)


def from_dataframe(frame: DataFrame) -> Samples:
    """Return the samples of `frame`, which has the columns of a recording table. Other columns are ignored."""
    frame = frame.reset_index() if frame.index.name == "time_s" and "time_s" not in frame else frame
    is_known = [str(name).strip().lower() in COLUMN_TYPES for name in frame.columns]
    try:
        batch = pa.RecordBatch.from_pandas(frame.loc[:, is_known], preserve_index=False)
        if any(pa.types.is_temporal(field.type) for field in batch.schema):
            raise ValueError("it has a datetime or timedelta column; time_s must be a number of seconds")
        samples = convert_from_arrow(batch)
    except (pa.ArrowException, ValueError) as error:
        raise WearerError(f"the DataFrame is not a recording table: {error}") from None
    if len(samples) and not samples.get_tracked_columns():
        raise WearerError("the DataFrame has no values in a column of `wearer.CHANNELS`, such as head_px")
    return concatenate_samples([samples])  # The copy is writable, and independent of `frame`.


def compute_features(samples: Samples | Iterable[Samples], recipe: object = "default", **settings: Any) -> DataFrame:
    """Return the table of `wearer features` for the stream `samples`. `create_recipe` describes the other arguments."""
    return import_pandas().DataFrame(compute_feature_table(create_recipe(recipe, settings), validate_batches(samples)))
