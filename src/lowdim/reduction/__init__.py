"""The main job: plan, draw, apply, check."""
