"""Plain tables for a terminal."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[object]], float_format: str = ".1f") -> str:
    from tabulate import tabulate

    body = [list(row) for row in rows]
    # A class may be called "007", so a column of text is never read as numbers.
    text_columns = [
        index for index, column in enumerate(zip(*body, strict=True)) if any(isinstance(cell, str) for cell in column)
    ]
    return tabulate(body, header, floatfmt=float_format, disable_numparse=text_columns)
