"""Keeping a few of each leaf's targets, from which quantiles are read."""

from weald.kernels.entries import weight_of
from weald.kernels.fitted import Extent
from weald.kernels.native.compiler import kernel
from weald.kernels.randomness import draw, fraction
from weald.kernels.state import Draft, Grower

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
    passed, last = weight_of(g.entries[entry], g.node.weights), draft.start + draft.size - 1
    for sample in range(n_samples):
        while entry < last and passed <= (start + sample) * draft.weight / n_samples:
            entry += 1
            passed += weight_of(g.entries[entry], g.node.weights)
        g.leaf_samples[end.sample + sample] = g.targets[g.entries[entry].row] * g.target_unit
    end.sample += n_samples
