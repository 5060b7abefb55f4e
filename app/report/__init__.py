"""A model's report, its validation on a second dataset, and the explanation for one patient."""
