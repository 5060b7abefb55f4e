"""What keeps lookups fast."""
