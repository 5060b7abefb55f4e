"""Each subtype's course on a common clock, and where on it a patient is."""
