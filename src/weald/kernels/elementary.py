"""The logarithm and the exponential of vectors, good to a few units in the last place."""

import math

from weald.kernels.native.compiler import inlined
from weald.kernels.native.vectors import (
    Vector,
    floor,
    greater,
    lesser,
    power_of_two,
    split_exponent,
)

_FARTHEST = 700.0
# The first part has so few bits that its product with an exponent is exact.
_LOG_2, _REST_OF_LOG_2 = 0.693145751953125, 1.4286068203094173e-06


@inlined
def log(x: Vector) -> Vector:
    """For positive normal numbers, by the series of 2 artanh((m - 1) / (m + 1))."""
    m, exponent = split_exponent(x)
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    zz = z * z  # even and odd terms make two chains, which overlap
    even = (((zz * (2 / 17) + 2 / 13) * zz + 2 / 9) * zz + 2 / 5) * zz + 2.0
    odd = (((zz * (2 / 19) + 2 / 15) * zz + 2 / 11) * zz + 2 / 7) * zz + 2 / 3
    return s * (even + z * odd) + exponent * math.log(2)


@inlined
def exp(x: Vector) -> Vector:
    """By Taylor's series around the nearest power of two. x is clipped, so it never overflows."""
    x = lesser(greater(x, -_FARTHEST), _FARTHEST)
    exponent = floor(x * (1 / math.log(2)) + 0.5)
    r = x - exponent * _LOG_2 - exponent * _REST_OF_LOG_2
    z = r * r
    even = (((z * (1 / 479001600) + 1 / 3628800) * z + 1 / 40320) * z + 1 / 720) * z + 1 / 24
    odd = (((z * (1 / 39916800) + 1 / 362880) * z + 1 / 5040) * z + 1 / 120) * z + 1 / 6
    return (1.0 + (r + z * (0.5 + r * odd + z * even))) * power_of_two(exponent)
