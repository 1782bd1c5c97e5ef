"""The projection of one vector that arrives as updates."""
