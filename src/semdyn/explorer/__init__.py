"""The explorer: one web page on which a click leads from a sweep's results to its learning curves.

docs/guide/explore.md introduces it. Python computes every number, and the page only selects:

1. `tables` averages each variable over seeds, lazily, with the code of `pull --reduce`.
2. `thinning` leaves out detail until the tables fit the page, and compresses them.
3. `catalogue` describes the axes and variables, and `opening` chooses the first view.
4. `page` joins all that with plotly.js and the scripts in `web/`.
"""
