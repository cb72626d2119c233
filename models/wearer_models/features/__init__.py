"""Segmentation and feature extraction: samples to steps, and steps to one feature vector per block."""
