"""Converts recording tables and loggers' CSV files and logs to `Samples`.

The stages are `discovery` (group files into sources), `header` and `matching` (select a layout), `rows` (parse text),
`series` and `readings` (convert to OpenXR units and axes), `merging` (align sensors on one timeline) and
`plausibility`. Binary `replays` join at `readings`.
"""
