"""Commands that measure the product. Each prints a table that docs/ quotes."""
