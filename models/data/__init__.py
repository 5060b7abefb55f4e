"""A cohort, the frame of a study, and the scales of its features."""
