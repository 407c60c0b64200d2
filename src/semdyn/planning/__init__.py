"""The plan of the jobs that would finish a sweep: a pure function of the sweep and the store."""
