"""The usual evidence for subtypes, and their transitions."""
