"""Recordings, people and models on disk. `Archive` reads them, and a `Transaction` changes them."""
