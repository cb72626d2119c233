"""Decision policies, which turn a sequence of scores into the identification state of a stream."""
