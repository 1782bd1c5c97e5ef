"""Threads, memory, progress and safe writes: what every layer needs of the machine."""
