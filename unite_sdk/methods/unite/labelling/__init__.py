"""Choose clips for a person to label, and take the answers."""
