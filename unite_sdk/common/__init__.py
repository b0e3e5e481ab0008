"""Plumbing that every layer uses."""
