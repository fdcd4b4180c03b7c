"""Bins from sketches of partitions, against those of the whole column."""

import numpy as np
import pytest

from weald.encoding import sketches
from weald.encoding.codes import codes_by_column, encode
from weald.threads import Crew

pytestmark = pytest.mark.kernels


def binned(cells, n_parts):
    parts = [sketches.sketch(part, 255) for part in np.array_split(cells, n_parts)]
    return sketches.bins_of(sketches.merged(parts, 255), 255)


@pytest.mark.parametrize("n_values", [0, 1, 30, 3000])
def test_few_values_give_the_local_bins(n_values):
    rng = np.random.default_rng(n_values)
    cells = rng.choice([*rng.lognormal(size=n_values), np.nan], 9000)
    table, bins = encode(cells[:, None], np.zeros(1, bool), 255, Crew(1)), binned(cells, 7)
    assert np.array_equal(bins.edges, table.edges[1:])
    assert np.array_equal(bins.codes(cells), codes_by_column(table)[0])


def test_thinning_keeps_bins_even_and_odd_values_apart():
    ordinary = np.random.default_rng(0).normal(size=200_000)
    cells = np.concatenate([np.sort(ordinary), np.zeros(5000), [-900, 1e6, 1e6 + 1]])
    bins = binned(cells, 13)
    counts = np.bincount(bins.codes(cells))
    assert counts[bins.codes(np.array([-900, 1e6]))].tolist() == [1, 2]
    # Its nearest neighbours were thinned out of another partition's sketch.
    assert 5000 <= counts[bins.codes(np.zeros(1))] < 5020
    assert np.sort(counts)[-2] < 1.3 * len(ordinary) / 250
