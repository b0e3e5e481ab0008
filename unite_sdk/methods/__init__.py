"""The two methods, and the life of a run, which they share."""
