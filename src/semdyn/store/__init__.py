"""A sweep's folder. Only this package knows its paths, and only the store says what is done."""
