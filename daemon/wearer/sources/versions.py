"""Compares a stream's source version with those of the model's training data."""


def check_source_version(source: str | None, version: str | None, trained_versions: dict[str, list[str]]) -> str | None:
    """Return a warning if `version` of `source` is not in `trained_versions`, which maps each source to its versions.

    Return None if it is, or if the stream or the training data has no version to compare.
    """
    if not source or not version or version in (source_versions := trained_versions.get(source, [])):
        return None
    trained_on = source_versions or [f"{name} {item}" for name, items in trained_versions.items() for item in items]
    return f"this is {source} {version}, but the model was trained on {', '.join(trained_on)}" if trained_on else None
