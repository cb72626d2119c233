"""The use cases behind the CLI, the API and the server. They report through return values and a `ProgressReporter`."""
