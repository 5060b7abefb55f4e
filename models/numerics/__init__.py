"""Compiled loops, vector arithmetic and threads, which every method shares."""
