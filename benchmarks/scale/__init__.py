"""Time and memory on large cohorts, and how they grow."""
