"""From a sweep file to its grid of points. Loads without torch or xarray."""
