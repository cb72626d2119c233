"""Implementations of `EventSink`: the destinations of events."""
