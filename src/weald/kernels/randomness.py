"""Counter-based random numbers: draw `index` of a stream depends on nothing but the two.

A tree's stream comes from the ensemble's and a node's from its parent's, so neither threads
nor the order in which nodes are grown can change a draw.
"""

from numba import int64, uint64

from weald.kernels.native.compiler import inlined
from weald.kernels.native.vectors import high_product


@inlined
def draw(stream: int, index: int) -> int:
    """64 random bits, by the SplitMix64 mixing function. They also serve as a new stream."""
    z = uint64(stream) + (uint64(index) + uint64(1)) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64(z ^ (z >> uint64(31)))


@inlined
def below(random: int, bound: int) -> int:
    """Random bits as a whole number in [0, bound)."""
    return high_product(random, bound)


@inlined
def fraction(random: int) -> float:
    """Random bits as a number in [0, 1)."""
    return (random & (2**53 - 1)) * 2.0**-53
