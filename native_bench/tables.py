"""Prints tables as Markdown, which reads well in a terminal and can be pasted into the docs."""

from collections.abc import Sequence


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """The columns after the first `text_columns` hold numbers, and are aligned right."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if place < text_columns else ":") for place, width in enumerate(widths)]
    for row in (header, rule, *rows):
        cells = (
            cell.ljust(width) if place < text_columns else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
