"""Lookups, batches, jobs and erasures without pause, while processes are killed at random."""
