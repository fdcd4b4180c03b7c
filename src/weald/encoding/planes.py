"""Laying out an encoded table for histograms. `weald.kernels.histograms.state` has the terms."""

import itertools
from typing import NamedTuple

import numpy as np

from weald.encoding.codes import codes_by_column
from weald.kernels.histograms.planes import interleave, join_bundle, list_cells
from weald.kernels.histograms.state import NO_CELL, Column, Layout, Member, Strip
from weald.kernels.native.memory import aligned
from weald.kernels.state import Table
from weald.threads import Crew, spans

MOST_BUNDLED = 256  # cells
_ROWS_A_BUNDLED_CELL = 100  # with fewer, unbundling costs more than the bundle saves
_ROWS_A_MERGED_CELL = 24  # with fewer, the shards' own histograms cost more than they save
_SHARD_STRIP, _TASK_STRIP = 32, 16  # planes in a strip, by what a task fills
_MOST_CODES = 2**15  # in a strip
_TASK_CELLS = 2**16
_INTERLEAVED_CELLS = 2**20
# Columns in which one code has this share are listed without it, if that spares each row so many.
_USUAL_SHARE, _FEWEST_SPARED, _JUDGED_ROWS, _LISTED_STRIP = 0.5, 6, 128, 64


class _Bundle(NamedTuple):
    columns: list[int]
    examples: np.ndarray  # a row of each cell


def lay_out(
    table: Table, fewest_rows: int, n_workers: int, crew: Crew, is_pooled: bool = False
) -> Layout:
    """Sparse columns that could not give a leaf its `fewest_rows` are left out.

    Histograms that are pooled across machines must not depend on the rows, so they stay plain.
    """
    n_codes, zero_codes = np.diff(table.value_starts) + 1, np.full(table.n_columns, NO_CELL)
    is_plain, bundles, bundled_cells = (
        n_codes <= _MOST_CODES,
        list[_Bundle](),
        np.empty(0, np.uint8),
    )
    is_listed = ~is_plain
    if table.is_sparse:
        is_plain[:], zero_codes = False, table.zero_codes
        is_listed = np.diff(table.column_starts) >= fewest_rows
        is_listed[0] = True  # so that there is a histogram
    elif not is_pooled:
        bundles, bundled_cells = _bundle(table, n_codes)
        is_plain[[column for bundle in bundles for column in bundle.columns]] = False
        zero_codes[is_plain] = _usual_codes(table, is_plain)
        is_plain, is_listed = (
            is_plain & (zero_codes == NO_CELL),
            is_listed | (zero_codes != NO_CELL),
        )

    # The planes: bundles, plain columns, and those whose cells are listed.
    alone = np.concatenate([np.flatnonzero(is_plain), np.flatnonzero(is_listed)])
    sources = np.concatenate([~np.arange(len(bundles)), alone])
    sizes = np.concatenate([[len(bundle.examples) for bundle in bundles], n_codes[alone]]).astype(
        int
    )
    cell_starts = np.append(0, np.cumsum(sizes))
    widths = np.append([len(bundle.columns) for bundle in bundles], np.ones(len(alone))).astype(int)
    layout = Layout(n_cells=cell_starts[-1], n_planes=len(sources))
    _describe_columns(layout, table, bundles, alone, widths, cell_starts)
    layout.columns["zero_code"] = zero_codes[layout.columns["number"]]

    n_dense = len(sources) - is_listed.sum()
    is_tall = table.n_rows > _ROWS_A_MERGED_CELL * layout.n_cells
    layout.by_shard = by_shard = bool((is_tall and n_workers > 1) or table.is_sparse or is_pooled)
    multiple = 1 if by_shard else n_workers
    dense = _cut_into_strips(
        cell_starts[: n_dense + 1], _SHARD_STRIP if is_tall else _TASK_STRIP, multiple
    )
    _write_codes(layout, table, bundled_cells, sources, cell_starts, dense, crew)
    listed = n_dense + np.array([0, is_listed.sum()])
    if not table.is_sparse:
        listed = n_dense + _cut_into_strips(cell_starts[n_dense:], _LISTED_STRIP, multiple)

    def strips(planes: np.ndarray) -> np.ndarray:
        starts = np.full(len(planes), NO_CELL, Strip.dtype)
        starts["plane"], starts["cell"] = planes, cell_starts[planes]
        starts["column"] = np.append(0, np.cumsum(widths))[planes]
        return starts

    layout.tasks = layout.strips = strips(np.append(dense, listed[1:]))
    if by_shard:
        work = np.append(0, np.cumsum(sizes * (widths + 1)))
        shares = np.linspace(0, work[-1], n_workers * (1 + work[-1] // _TASK_CELLS) + 1)
        layout.tasks = strips(np.unique(np.searchsorted(work, shares)))
    if is_listed.any():
        _list_cells(layout, table, layout.strips[len(dense) - 1 :], crew)
    return layout


def _usual_codes(table: Table, is_free: np.ndarray) -> np.ndarray:
    """Of the free columns, the code that is worth leaving out, or NO_CELL."""
    judged = np.sort(codes_by_column(table)[:, :: table.n_rows // _JUDGED_ROWS + 1][is_free])
    middles = judged[:, judged.shape[1] // 2].astype(int)  # where any majority is
    shares = np.mean(judged == middles[:, None], axis=1)
    is_usual = shares >= _USUAL_SHARE
    return np.where(is_usual & (shares[is_usual].sum() >= _FEWEST_SPARED), middles, NO_CELL)


def _bundle(table: Table, n_codes: np.ndarray) -> tuple[list[_Bundle], np.ndarray]:
    """Bundles of columns, and `[bundle, row]` cells. Each takes the next columns while it can."""
    most_cells, n_rows = min(table.n_rows // _ROWS_A_BUNDLED_CELL, MOST_BUNDLED), table.n_rows
    order = np.argsort(n_codes, kind="stable")
    waiting = order[2 * n_codes[order] <= most_cells].tolist()[::-1]
    cells, bundles = np.empty((len(waiting) // 2 + 1) * n_rows + 4, np.uint8), list[_Bundle]()
    while waiting:
        own, bundle = cells[len(bundles) * n_rows :][:n_rows], _Bundle([], np.zeros(1, np.int32))
        own[:] = 0
        while waiting:
            pairs = np.zeros(len(bundle.examples) * n_codes[waiting[-1]], np.int32)
            examples = np.empty(most_cells, np.int32)
            if not (n_cells := join_bundle(table, waiting[-1], own, pairs, most_cells, examples)):
                break
            bundle = _Bundle([*bundle.columns, waiting.pop()], examples[:n_cells])
        if len(bundle.columns) > 1:
            bundles.append(bundle)
    return bundles, cells


def _describe_columns(
    layout: Layout,
    table: Table,
    bundles: list[_Bundle],
    alone: np.ndarray,
    widths: np.ndarray,
    cell_starts: np.ndarray,
) -> None:
    layout.columns = columns = np.empty(widths.sum(), Column.dtype)
    columns["number"] = numbers = np.concatenate([*(bundle.columns for bundle in bundles), alone])
    columns["n_codes"] = np.diff(table.value_starts)[numbers] + 1
    columns["first_cell"] = np.repeat(cell_starts[:-1], widths)
    columns["n_cells"] = n_cells = np.repeat(np.diff(cell_starts), widths)
    is_bundled = np.repeat(widths > 1, widths)
    columns["first_member"] = np.where(is_bundled, np.cumsum(n_cells) - n_cells, NO_CELL)
    if bundles:
        layout.members = members = np.empty(n_cells[is_bundled].sum(), Member.dtype)
        codes = [
            codes_by_column(table)[np.c_[bundle.columns], bundle.examples] for bundle in bundles
        ]
        members["cell"] = np.concatenate([np.argsort(each).ravel() for each in codes])
        ordered = np.concatenate([np.sort(each).ravel() for each in codes], dtype=int)
        is_last = np.diff(ordered, append=0) != 0
        is_last[np.cumsum(n_cells[is_bundled]) - 1] = True
        members["code"] = np.where(is_last, ordered, NO_CELL)


def _cut_into_strips(cell_starts: np.ndarray, most_planes: int, multiple: int) -> np.ndarray:
    """Where each starts. They are as even as their cells allow, and as many as some multiple."""
    n_planes = len(cell_starts) - 1
    n_strips = -(-n_planes // (most_planes * multiple)) * multiple
    even = np.arange(n_strips + 1) * n_planes // max(n_strips, 1)
    if np.diff(cell_starts[even]).max(initial=0) > _MOST_CODES:
        is_large = np.diff(cell_starts) > _MOST_CODES // most_planes
        even = np.concatenate([even, np.flatnonzero(is_large), np.flatnonzero(is_large) + 1])
    return np.unique(even)


def _write_codes(
    layout: Layout,
    table: Table,
    bundled_cells: np.ndarray,
    sources: np.ndarray,
    cell_starts: np.ndarray,
    strip_starts: np.ndarray,
    crew: Crew,
) -> None:
    n_rows, n_planes = table.n_rows, strip_starts[-1]
    layout.codes = aligned(n_rows * n_planes, np.uint16)
    offsets = cell_starts[:n_planes] - cell_starts[strip_starts[:-1]].repeat(np.diff(strip_starts))
    tasks = [
        (slice(first, end), rows)
        for first, end in itertools.pairwise(strip_starts.tolist())
        for rows in spans(n_rows, _INTERLEAVED_CELLS // (end - first))
    ]

    def write(task: tuple[slice, slice]) -> None:
        planes, rows = task
        codes = layout.codes[n_rows * planes.start :]
        interleave(
            table, bundled_cells, sources[planes], offsets[planes], rows.start, rows.stop, codes
        )

    _ = interleave.address  # compile on this thread
    crew.map(write, tasks, layout.codes.size)


def _list_cells(layout: Layout, table: Table, strips: np.ndarray, crew: Crew) -> None:
    """`strips` are those to list, and then their end."""
    if layout.n_cells >= 2**31:
        raise ValueError(f"X has {layout.n_cells:,} bins in all; the limit is 2**31 - 1.")
    strips["first_row"] = np.arange(len(strips)) * (table.n_rows + 1)
    columns = [layout.columns[first:end] for first, end in itertools.pairwise(strips["column"])]
    if table.is_sparse:
        starts = np.full(table.n_columns, NO_CELL)
        starts[columns[0]["number"]] = columns[0]["first_cell"]
        starts = starts[table.row_columns]
        layout.row_starts = np.append(0, np.cumsum(starts != NO_CELL))[table.row_starts]
        layout.listed_cells = (starts + table.row_codes)[starts != NO_CELL].astype(np.int32)
        return
    codes = codes_by_column(table)
    sizes = [
        1
        + sum(
            int(np.count_nonzero(codes[at] != zero))
            for at, zero in own[["number", "zero_code"]].tolist()
        )
        for own in columns
    ]
    layout.listed_cells = np.empty(sum(sizes), np.int32)
    layout.row_starts = row_starts = np.empty((len(columns), table.n_rows + 1), np.int64)
    row_starts[:, 0], _ = np.cumsum(sizes) - sizes, list_cells.address  # compile on this thread
    crew.map(
        lambda at: list_cells(table, columns[at], row_starts[at], layout.listed_cells),
        range(len(columns)),
        2 * table.n_rows * sum(map(len, columns)),
    )
