"""Runs the studies of `wearer_models.studies` on files: input, caching, parallel execution and the report."""
