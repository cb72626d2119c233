"""Data splits, trials and metrics, shared by hold-out validation, the studies and the accuracy measurements."""
