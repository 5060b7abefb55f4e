"""Datasets that were read apart, as one. Patients pass through a block at a time."""
