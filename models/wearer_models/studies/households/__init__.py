"""Measures names and false names in small households, with impostors and distorted signals."""
