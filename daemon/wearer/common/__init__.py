"""Paths, files, text and progress reporting, shared by every other package."""
