"""Taking a sparse table's cells from row order to column order, and their codes back."""

import numpy as np

from weald.kernels.native.compiler import kernel
from weald.kernels.native.memory import Buffer, size_of
from weald.kernels.state import Table


@kernel
def list_by_column(table: Table, values: Buffer[np.float64], cells: Buffer[np.float64]) -> None:
    """Fill `column_starts`, which are zero, and `column_rows`. `row_codes` get places in those.

    `cells` get the values column by column, with one left out before each column.
    """
    starts, columns, rows, places = (
        table.column_starts,
        table.row_columns,
        table.column_rows,
        table.row_codes,
    )
    for cell in range(size_of(columns)):
        starts[columns[cell] + 1] += 1
    start = 0
    for column in range(1, table.n_columns + 1):  # each then moves up to the column's end
        starts[column], start = start, start + starts[column]
    for row in range(table.n_rows):
        for cell in range(table.row_starts[row], table.row_starts[row + 1]):
            column = columns[cell]
            places[cell] = place = starts[column + 1]
            rows[place], cells[place + column + 1], starts[column + 1] = (
                row,
                values[cell],
                place + 1,
            )


@kernel
def hand_out_codes(table: Table, codes: Buffer[np.int32]) -> None:
    """`codes` are those of the `cells`. `column_codes` may share their memory."""
    column_codes, row_codes = table.column_codes, table.row_codes
    for column in range(table.n_columns):
        for place in range(table.column_starts[column], table.column_starts[column + 1]):
            column_codes[place] = codes[place + column + 1]
    for cell in range(size_of(row_codes)):
        row_codes[cell] = column_codes[row_codes[cell]]
