"""Laying out an encoded table for histograms. `weald.kernels.histograms.state` has the terms."""

import itertools
from typing import NamedTuple

import numpy as np

from weald.encoding.codes import codes_by_column
from weald.kernels.histograms.planes import interleave, join_bundle
from weald.kernels.histograms.state import NO_CELL, Column, Layout, Member, Strip
from weald.kernels.native.memory import aligned
from weald.kernels.state import Table
from weald.threads import Crew, spans

MOST_BUNDLED = 256  # cells
_ROWS_A_BUNDLED_CELL = 50  # with fewer, unbundling costs more than the bundle saves
_ROWS_A_MERGED_CELL = 8  # with fewer, the shards' own histograms cost more than they save
_SHARD_STRIP, _TASK_STRIP = 32, 16  # planes in a strip, by what a task fills
_MOST_CODES = 2**15  # in a strip
_TASK_CELLS = 2**16
_INTERLEAVED_CELLS = 2**20


class _Bundle(NamedTuple):
    columns: list[int]
    examples: np.ndarray  # a row of each cell


def lay_out(
    table: Table, fewest_rows: int, n_workers: int, crew: Crew, is_pooled: bool = False
) -> Layout:
    """Sparse columns that could not give a leaf its `fewest_rows` are left out.

    Histograms that are pooled across machines must not depend on the rows, so nothing is bundled.
    """
    n_codes = np.diff(table.value_starts) + 1
    is_listed = (n_codes > _MOST_CODES) | bool(table.is_sparse)
    bundles, bundled_cells = (
        ([], np.empty(0, np.uint8)) if table.is_sparse or is_pooled else _bundle(table, n_codes)
    )
    is_plain = ~is_listed
    if table.is_sparse:
        is_listed = np.diff(table.column_starts) >= fewest_rows
        is_listed[0] = True  # so that there is a histogram
    for bundle in bundles:
        is_plain[bundle.columns] = False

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

    n_in_strips = len(sources) - is_listed.sum()
    is_tall = table.n_rows > _ROWS_A_MERGED_CELL * layout.n_cells
    layout.by_shard = by_shard = bool((is_tall and n_workers > 1) or is_listed.any() or is_pooled)
    strip_starts = _cut_into_strips(
        cell_starts[: n_in_strips + 1],
        _SHARD_STRIP if is_tall else _TASK_STRIP,
        1 if by_shard else n_workers,
    )
    _write_codes(layout, table, bundled_cells, sources, cell_starts, strip_starts, crew)

    def strips(planes: np.ndarray) -> np.ndarray:
        starts = np.empty(len(planes), Strip.dtype)
        starts["plane"], starts["cell"] = planes, cell_starts[planes]
        starts["column"] = np.append(0, np.cumsum(widths))[planes]
        return starts

    layout.tasks = layout.strips = strips(strip_starts)
    if by_shard:
        work = np.append(0, np.cumsum(sizes * (widths + 1)))
        shares = np.linspace(0, work[-1], n_workers * (1 + work[-1] // _TASK_CELLS) + 1)
        layout.tasks = strips(np.unique(np.searchsorted(work, shares)))
    if is_listed.any():
        _list_cells(layout, table, np.flatnonzero(is_listed), cell_starts[n_in_strips:-1])
    return layout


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
    columns["zero_code"] = table.zero_codes[numbers] if table.is_sparse else NO_CELL
    is_bundled = np.repeat(widths > 1, widths)
    columns["first_member"] = np.where(is_bundled, np.cumsum(n_cells) - n_cells, NO_CELL)
    if bundles:
        layout.members = members = np.empty(n_cells[is_bundled].sum(), Member.dtype)
        codes = [
            codes_by_column(table)[np.c_[bundle.columns], bundle.examples] for bundle in bundles
        ]
        members["cell"] = np.concatenate([np.argsort(each).ravel() for each in codes])
        members["code"] = np.concatenate([np.sort(each).ravel() for each in codes])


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


def _list_cells(layout: Layout, table: Table, columns: np.ndarray, first_cells: np.ndarray) -> None:
    if layout.n_cells >= 2**31:
        raise ValueError(f"X has {layout.n_cells:,} bins in all; the limit is 2**31 - 1.")
    if table.is_sparse:
        starts = np.full(table.n_columns, NO_CELL)
        starts[columns] = first_cells
        starts = starts[table.row_columns]
        layout.row_starts = np.append(0, np.cumsum(starts != NO_CELL))[table.row_starts]
        cells = (starts + table.row_codes)[starts != NO_CELL]
    else:
        layout.row_starts = np.arange(table.n_rows + 1) * len(columns)
        cells = codes_by_column(table)[columns].T + first_cells
    layout.listed_cells = cells.astype(np.int32, order="C")
