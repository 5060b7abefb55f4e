"""From every file's rows to one cohort."""
