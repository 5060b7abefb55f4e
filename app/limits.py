"""The largest inputs that the service takes. docs/data.md states them for users."""

MEGABYTE = 1 << 20

UPLOAD_BYTES = 2048 * MEGABYTE
UNPACKED_BYTES = 2048 * MEGABYTE
PATIENTS_JSON_BYTES = 512 * MEGABYTE
OTHER_BODY_BYTES = 16 * MEGABYTE
FILES = 100
ZIP_MEMBERS = 100_000
CELLS = 1_000_000_000
STATISTICS_CELLS = 100_000_000
WORKBOOK_CELLS = 20_000_000
COLUMNS = 20_000
CODES = 200_000
LEVELS = 1_000
NAME_LENGTH = 256
BATCH_PATIENTS = 100_000
PARTS = 1_000
# About so much of a combined dataset is held at once, to train on and to describe.
SAMPLE_PATIENTS, SAMPLE_CELLS = 100_000, 30_000_000
FILLED_CELLS = 20_000_000
VISITS_WHILE_WAITING = 5_000_000  # for a table or count that is made while its caller waits
