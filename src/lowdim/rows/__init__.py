"""Where the numbers are: in memory, in a file or in Dask. `door.as_rows` is the one way in."""
