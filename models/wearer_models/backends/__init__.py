"""Classifiers and scoring backends. Fitting may import any library; scoring requires only numpy."""
