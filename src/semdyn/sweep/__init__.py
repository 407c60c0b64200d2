"""Turns a sweep file into its grid of points. Loads without torch or xarray."""
