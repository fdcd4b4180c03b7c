"""Keeping a few of each leaf's targets, from which quantiles are read."""

from weald.kernels.fitted import Extent
from weald.kernels.native.compiler import kernel
from weald.kernels.native.vectors import LANES
from weald.kernels.randomness import draw, fraction
from weald.kernels.state import WEIGHT, Draft, Grower

# A leaf with any impurity keeps one target, and twice as many from each of these row counts on.
DOUBLINGS = (4, 16, 64, 256)
MOST_SAMPLES = 1 << len(DOUBLINGS)
_SAMPLE_DRAW = 2**40 + 2  # past the draws of `weald.kernels.candidates`


@kernel
def sample_leaf(g: Grower, draft: Draft, end: Extent) -> None:
    """At even steps through the entries' weight, from a random start."""
    n_samples = 1
    for count in DOUBLINGS:
        n_samples <<= draft.count >= count
    start, entry = fraction(draw(draft.stream, _SAMPLE_DRAW)), draft.start
    passed, last = g.channels[entry * LANES + WEIGHT], draft.start + draft.size - 1
    for sample in range(n_samples):
        while entry < last and passed <= (start + sample) * draft.weight / n_samples:
            entry += 1
            passed += g.channels[entry * LANES + WEIGHT]
        g.leaf_samples[end.sample + sample] = g.entries[entry].target * g.target_unit
    end.sample += n_samples
