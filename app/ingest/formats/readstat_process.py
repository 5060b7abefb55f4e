"""A program of its own: a SAS, SPSS or Stata file comes in, and its columns go out as JSON lists of texts."""

import io
import sys
from typing import Any

import orjson

from app import limits

TOO_LARGE = 3


def main(reader: str) -> None:
    import pyreadstat

    read, content = getattr(pyreadstat, reader), sys.stdin.buffer.read()
    _, about = read(io.BytesIO(content), metadataonly=True, output_format="dict")
    most_rows = limits.STATISTICS_CELLS // max(about.number_columns, 1)
    # Some files do not state their number of rows.
    limit = {} if about.number_rows else {"row_limit": min(most_rows + 1, 8 * len(content))}
    if (about.number_rows or 0) > most_rows:
        sys.exit(TOO_LARGE)
    columns, about = read(io.BytesIO(content), output_format="dict", **limit)
    for name, cells in columns.items():
        if len(cells) > most_rows:
            sys.exit(TOO_LARGE)
        texts = _as_texts(list(cells), about.variable_value_labels.get(name, {}))
        sys.stdout.buffer.write(orjson.dumps([name, texts], option=orjson.OPT_APPEND_NEWLINE))


def _as_texts(cells: list[Any], labels: dict[Any, str]) -> list[str]:
    """Numbers that all have labels stand for categories. Where only some have, such as a scale's ends, they stay."""
    texts = {cell: str(cell) for cell in set(cells) if cell is not None and cell == cell and cell != ""}
    if texts.keys() <= labels.keys():
        return [labels.get(cell, "") for cell in cells]
    texts |= {cell: text.removesuffix(".0") for cell, text in texts.items() if isinstance(cell, float)}
    return [texts.get(cell, "") for cell in cells]


if __name__ == "__main__":
    main(sys.argv[1])
