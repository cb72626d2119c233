"""Pretrained statistics of the head features, fitted on the public datasets that README.md credits."""
