"""A sweep's progress and its time left, for `status` and the progress bar. It only reads."""
