"""From shards to xarray datasets whose dimensions are the sweep's axes."""
