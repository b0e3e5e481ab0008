"""The student, the teacher, and their weights."""
