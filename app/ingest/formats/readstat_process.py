"""A program of its own: a SAS, SPSS or Stata file comes in, and its columns go out as pickled lists."""

import io
import pickle
import sys
from typing import Any

from app import limits

TOO_LARGE = 3


def main(reader: str) -> None:
    import pyreadstat

    read = getattr(pyreadstat, reader)
    content = sys.stdin.buffer.read()
    _, about = read(io.BytesIO(content), metadataonly=True, output_format="dict")
    most_rows = limits.STATISTICS_CELLS // max(about.number_columns, 1)
    # Some files do not state their number of rows.
    limit = {} if about.number_rows else {"row_limit": min(most_rows + 1, 8 * len(content))}
    if (about.number_rows or 0) > most_rows:
        sys.exit(TOO_LARGE)
    columns, about = read(io.BytesIO(content), output_format="dict", **limit)
    pickle.dump({name: label for name, label in about.column_names_to_labels.items() if label}, sys.stdout.buffer)
    for name, cells in columns.items():
        if len(cells) > most_rows:
            sys.exit(TOO_LARGE)
        pickle.dump((name, _labelled(list(cells), about.variable_value_labels.get(name, {}))), sys.stdout.buffer)


def _labelled(cells: list[Any], labels: dict[Any, str]) -> list[Any]:
    """Numbers that all have labels stand for categories. Where only some have, such as a scale's ends, they stay."""
    given = {cell for cell in set(cells) if cell is not None and cell == cell and cell != ""}
    return [labels.get(cell) for cell in cells] if given <= labels.keys() else cells


if __name__ == "__main__":
    main(sys.argv[1])
