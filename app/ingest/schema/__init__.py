"""What a model reads of a new patient, whichever way they arrive."""
