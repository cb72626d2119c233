"""Codecs and stored keys of the file formats in `docs/archive.md` and `docs/models.md`."""
