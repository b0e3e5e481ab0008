"""Actions over time, in long files and live streams."""
