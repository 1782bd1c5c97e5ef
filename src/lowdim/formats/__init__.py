"""Reading and writing files of points."""
