"""The schema and loader of `settings.toml`."""
