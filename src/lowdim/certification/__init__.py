"""The distortion between two sets of rows. It knows nothing of how the second was made."""
