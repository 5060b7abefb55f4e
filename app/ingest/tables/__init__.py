"""From a table to rows that each have a patient and perhaps a time."""
