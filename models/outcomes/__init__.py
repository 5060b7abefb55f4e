"""How subtypes differ in their outcomes and in the effect of a treatment, and who belongs to them."""
