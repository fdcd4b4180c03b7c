"""Bundling columns, and laying planes side by side."""

import numpy as np

from weald.kernels.columns import code_mask
from weald.kernels.histograms.state import Column
from weald.kernels.native.compiler import kernel
from weald.kernels.native.memory import Buffer, size_of, tail, word_at
from weald.kernels.state import Table

_TILE = 256


@kernel
def join_bundle(
    table: Table,
    column: int,
    cells: Buffer[np.uint8],
    pairs: Buffer[np.int32],
    most_cells: int,
    examples: Buffer[np.int32],
) -> int:
    """Add a column to a bundle, unless it would have over `most_cells`. Returns how many, or 0.

    `cells` is each row's, and `examples` gets a row of each. `pairs[cell, code]` starts as zeros.
    """
    n_codes = table.value_starts[column + 1] - table.value_starts[column] + 1
    codes, width, mask = (
        tail(table.by_column, column * table.n_rows * table.width),
        table.width,
        code_mask(table),
    )
    n_cells = 0
    for row in range(table.n_rows):
        pair = cells[row] * n_codes + (word_at(codes, row * width) & mask)
        if pairs[pair] == 0:
            if n_cells == most_cells:
                return 0
            examples[n_cells], n_cells = row, n_cells + 1
            pairs[pair] = n_cells
    for row in range(table.n_rows):
        cells[row] = pairs[cells[row] * n_codes + (word_at(codes, row * width) & mask)] - 1
    return n_cells


@kernel
def interleave(
    table: Table,
    bundles: Buffer[np.uint8],
    sources: Buffer[np.int64],
    offsets: Buffer[np.int64],
    first_row: int,
    end_row: int,
    codes: Buffer[np.uint16],
) -> None:
    """Write some rows of a strip's `codes[row, plane]`. A source is a column, or ~ a bundle."""
    n_planes, n_rows = size_of(sources), table.n_rows
    for start in range(first_row, end_row, _TILE):
        for plane in range(n_planes):
            source, offset = sources[plane], offsets[plane]
            held, width, mask = tail(bundles, ~source * n_rows), 1, 0xFF
            if source >= 0:
                held, width, mask = (
                    tail(table.by_column, source * n_rows * table.width),
                    table.width,
                    code_mask(table),
                )
            for row in range(start, min(start + _TILE, end_row)):
                codes[row * n_planes + plane] = 2 * (offset + (word_at(held, row * width) & mask))


@kernel
def list_cells(
    table: Table,
    columns: Buffer[Column],
    row_starts: Buffer[np.int64],
    listed: Buffer[np.int32],
) -> None:
    """From `row_starts[0]` on, list each row's cells but for zero codes. One more is written."""
    codes, width, mask, at = table.by_column, table.width, code_mask(table), row_starts[0]
    for row in range(table.n_rows):
        for place in range(size_of(columns)):
            column = columns[place]
            code = word_at(codes, (column.number * table.n_rows + row) * width) & mask
            listed[at] = column.first_cell + code
            at += code != column.zero_code
        row_starts[row + 1] = at
