"""One file for each claim: its statement, its criteria, its statistics and its figures."""
