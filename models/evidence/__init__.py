"""What the subtypes are, and whether to believe them."""
