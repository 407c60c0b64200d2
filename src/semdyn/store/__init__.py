"""A sweep's folder. Only this package knows its paths, and only the store says what is done.

`folder` lays the folder out, and `files` makes every write atomic. `shards` explains how results
are committed, `checkpoint` what an unfinished job leaves, and `lease` why a sweep has only one
controller. `ledger` tells which of a sweep's runs are stored.
"""
