"""Studies, which map labeled recordings to a `report.StudyReport`.

An `executor.StudyExecutor` performs their I/O, caching and parallel execution. The studies (`behavr`, `live`, `moore`
and `privacy`) share the other modules of this package and never import each other.
"""
