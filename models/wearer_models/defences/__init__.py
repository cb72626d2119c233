"""Defences, which transform samples before they are shared."""
