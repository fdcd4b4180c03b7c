"""What boosters share: trees grown one after another, each by a whole team of threads."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from weald.encoding.codes import most_levels
from weald.kernels import panel, routing, team
from weald.kernels.columns import read_column
from weald.kernels.native.memory import Addresses, aligned
from weald.kernels.native.vectors import LANES
from weald.kernels.state import ABSOLUTE, Grower, Split, Table
from weald.kernels.team import Team
from weald.threads import Crew, assistants
from weald.training.nursery import Nursery, new_grower
from weald.training.problem import ALWAYS_QUICK, Problem

_MOST_BLOCKS, _FEWEST_ROWS_A_BLOCK = 64, 512
_BLOCK_NODES = 2**18  # each block has sums for each node, so large trees get few blocks
_SHORT_ROUND = 50_000  # a cost below which threads do not even pay for taking a class each
SMALL_TREE = 100_000  # a cost below which threads gain nothing within a tree


def new_team(n_workers: int, crew: Crew) -> Team:
    signals = aligned(team.FIRST_CLAIM + team.MOST_TASKS, np.int64, zeroed=True)
    return Team(n_workers=min(n_workers, team.MOST_TASKS), stop=crew.stop, signals=signals)


@contextlib.contextmanager
def at_work(members: Team) -> Iterator[None]:
    """Its helpers wait for jobs until the block ends."""

    errors: list[BaseException] = []

    def assist(worker: int) -> bool:
        try:
            return not errors and bool(team.assist(members, worker))
        except BaseException as error:
            errors.append(error)
            team.give_up_task(members)
            return False

    if members.n_workers > 1:
        _ = team.assist.address  # compile on this thread
    try:
        with assistants(assist, members.n_workers):
            yield
    finally:
        if errors:
            raise errors[0]


class Pace:
    """The team that suits some rounds of trees, and a way to run one that Ctrl-C can end."""

    def __init__(self, problem: Problem, trees_a_round: int, n_rounds: int, crew: Crew) -> None:
        self._crew, self._cost = crew, trees_a_round * problem.cost_of_a_tree(problem.table.n_rows)
        self._may_last = problem.most_nodes(problem.table.n_rows) > ALWAYS_QUICK
        is_shared = self._cost > (SMALL_TREE if trees_a_round == 1 else _SHORT_ROUND)
        self.team = new_team(crew.size(self._cost * n_rounds) if is_shared else 1, crew)

    def run(self, grow: Callable[[Any], None], argument: Any) -> None:
        self._crew.map(grow, [argument], self._cost, may_last=self._may_last)


def even_blocks(n_rows: int, most_nodes: int) -> np.ndarray:
    """Where each starts, and then the end."""
    most_blocks = min(max(_BLOCK_NODES // most_nodes, 2), _MOST_BLOCKS)
    n_blocks = min(-(-n_rows // _FEWEST_ROWS_A_BLOCK), most_blocks)
    return np.minimum(np.arange(n_blocks + 1) * -(-n_rows // (n_blocks * LANES)) * LANES, n_rows)


def new_rows(
    table: Table,
    members: Team,
    nursery: Nursery,
    blocks: np.ndarray | None = None,
    n_shards: int = 0,
) -> routing.Rows:
    """For following the nursery's latest tree."""
    n_rows = table.n_rows
    blocks = even_blocks(n_rows, nursery.most_nodes) if blocks is None else blocks
    n_blocks = len(blocks) - 1
    n_shards, most_nodes = n_shards or min(members.n_workers, n_blocks), nursery.most_nodes + 8
    n_levels = most_levels(table)
    order, spare, leaves = np.zeros((3, n_rows + 1), np.int32)
    scattered = np.zeros(n_rows * table.is_sparse, np.int32)
    return routing.Rows(
        table=table,
        team=members,
        n_blocks=n_blocks,
        block_starts=blocks,
        n_shards=n_shards,
        order=order,
        spare=spare,
        most_nodes=most_nodes,
        runs=np.empty(n_shards * most_nodes, routing.Run.dtype),
        most_levels=n_levels,
        goes_left=np.empty(n_shards * n_levels, np.int32),
        moves=routing.moves(),
        chosen=aligned(n_shards * routing.STEPS_A_PASS, np.int32),
        scattered=scattered,
        scattered_bytes=scattered.view(np.uint8),
        route_shard=routing.route_shard.address,
        leaves=leaves[:n_rows],
    )


def exact_nursery(problem: Problem, n_trees: int, members: Team) -> Nursery:
    """One whose large nodes are searched by the whole team."""
    n_rows, n_columns, parts = problem.table.n_rows, problem.table.n_columns, problem.parts
    is_shared = problem.limits.criterion != ABSOLUTE and panel.may_share(
        n_rows, problem.limits.max_features
    )
    if is_shared and not parts.search_share:
        parts.find_split_alone, parts.search_share = parts.find_split, panel.search_share.address
        parts.read_column = parts.read_column or read_column.address
        parts.find_split = panel.find_split_together.address
    nursery = Nursery(problem, n_rows, n_columns, n_trees, members.stop)
    if is_shared:
        growers: list[Grower] = [
            new_grower(problem, n_rows, n_columns, members.stop) for _ in range(members.n_workers)
        ]
        nursery.grower.panel = panel.Panel(
            team=members,
            growers=Addresses(growers),
            columns=np.empty(n_columns, np.int32),
            splits=np.empty(panel.MOST_SHARES, Split.dtype),
            levels=np.empty(panel.MOST_SHARES * problem.most_levels, np.int64),
            most_levels=problem.most_levels,
        )
    return nursery
