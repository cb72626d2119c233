"""Simulated people, for demos, tests and benchmarks. Accuracy on them says nothing about real people."""

lazy from wearer_models.simulation.headset import simulate

__all__ = ["simulate"]
