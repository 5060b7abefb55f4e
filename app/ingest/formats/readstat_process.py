"""A program of its own: a SAS, SPSS or Stata file comes in, and its columns go out as pickled lists."""

import io
import pickle
import sys

from app import limits

TOO_LARGE = 3


def main(reader: str, raw_times: bool) -> None:
    import pyreadstat

    read = getattr(pyreadstat, reader)
    content = sys.stdin.buffer.read()
    _, about = read(io.BytesIO(content), metadataonly=True, output_format="dict")
    most_rows = limits.STATISTICS_CELLS // max(about.number_columns, 1)
    # Some files do not state their number of rows.
    limit = {} if about.number_rows else {"row_limit": min(most_rows + 1, 8 * len(content))}
    if (about.number_rows or 0) > most_rows:
        sys.exit(TOO_LARGE)
    columns, about = read(io.BytesIO(content), output_format="dict", disable_datetime_conversion=raw_times, **limit)
    pickle.dump({name: label for name, label in about.column_names_to_labels.items() if label}, sys.stdout.buffer)
    for name, cells in columns.items():
        if len(cells) > most_rows:
            sys.exit(TOO_LARGE)
        display, labels = about.original_variable_types.get(name), about.variable_value_labels.get(name, {})
        pickle.dump((name, list(cells), display or "", labels), sys.stdout.buffer)


if __name__ == "__main__":
    main(sys.argv[1], "--raw-times" in sys.argv)
