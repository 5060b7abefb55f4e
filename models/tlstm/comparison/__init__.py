"""Recurrent cells against each other and against a linear baseline."""
