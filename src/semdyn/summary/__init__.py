"""A sweep's results as xarray datasets, whose dimensions are the sweep's axes."""
