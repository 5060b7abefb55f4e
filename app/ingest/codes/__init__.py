"""Code systems, and maps from codes to groups."""
