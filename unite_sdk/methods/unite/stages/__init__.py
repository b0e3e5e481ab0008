"""The three stages of UNITE, and what decides their pseudo-labels and their result."""
