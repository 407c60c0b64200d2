"""The Python side of the Snakefile: a round's targets and resources, and its rules' bodies."""
