"""What is left to do and how to cut it into jobs: a pure function of the sweep and the store."""
