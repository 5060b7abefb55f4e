"""What one cell means: a number, a time, a unit or a level."""
