"""Fits the population model from public recordings. The daemon never imports this package."""
