"""Seeded mutations of model files: `python tests/mutations.py 10000`.

Each must be refused with a cause, or open as a model that every kernel can read. Two in three keep
a valid checksum, so that they reach the checks behind it.
"""

import contextlib
import copy
import resource
import signal
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import zoo

import weald
from weald.export import container

FIXTURES = Path(__file__).parent / "models" / "1"
MOST_BYTES, MOST_SECONDS = 4 * 2**30, 120  # of address space; for one file, compilation included
NUMBERS = [0, 1, -1, 2, 3, 31, 255, 2**15, 2**31 - 1, -(2**31), 2**32, 2**62, 0.5, 1e300]
ODDITIES = [*NUMBERS, None, True, "", "x", [], [[]], {}, {"float": "nan"}, {"array": ["0"]}]


def mutate_bytes(data, rng):
    at = int(rng.integers(len(data) if rng.random() < 0.5 else 300))
    match rng.integers(4):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + rng.bytes(rng.integers(1, 9)) + data[at:]
        case 2:
            return data[:at] + data[at + rng.integers(1, 9) :]
    return data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]


def mutate_tensor(tensors, rng):
    name = rng.choice(sorted(tensors))
    array = tensors[name].copy()
    match rng.integers(8) if array.size else 0:
        case 0:
            array = np.resize(array, rng.integers(2 * array.size + 3))
        case 1:
            array = array.astype(rng.choice(["u1", "i2", "i8", "u8", "f4", "f8", "?"]))
        case 2:
            array = rng.permutation(array)
        case 3:
            array.flat[rng.integers(array.size)] = np.array(rng.choice([np.nan, np.inf])).astype(
                array.dtype
            )
        case _:
            at = rng.integers(array.size)
            new = rng.choice(
                [*NUMBERS, float(array.flat[at]) + rng.choice([-2, -1, 1, 2])] * 1
                + [~int(rng.integers(12))] * 4
            )
            array.flat[at] = np.array(new).astype(array.dtype)
    tensors[name] = array


def mutate_document(document, rng):
    places, waiting = [], [document]
    while waiting:
        holder = waiting.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            waiting += [holder[key]] * isinstance(holder[key], (dict, list))
    (holder, key), (other, other_key) = (places[at] for at in rng.integers(len(places), size=2))
    match rng.integers(5):
        case 0:
            del holder[key]
        case 1:
            holder[key] = copy.deepcopy(other[other_key])
        case _:
            holder[key] = ODDITIES[rng.integers(len(ODDITIES))]


def outcome(seed, path):
    rng, sources = np.random.default_rng(seed), sorted(FIXTURES.rglob("*.weald"))
    source = sources[seed // 3 % len(sources)]
    if seed % 3:
        document, tensors = container.read(source)
        mutate_document(document, rng) if seed % 3 == 1 else mutate_tensor(tensors, rng)
        container.write(path, document, tensors)
    else:
        path.write_bytes(mutate_bytes(source.read_bytes(), rng))
    try:
        model = weald.load(path)
    except container.BadModelFile:
        return "refused"
    if seed % 3 == 0:
        assert zoo.results(model) == zoo.results(weald.load(source)), "an alteration went unseen"
    # Its columns or parameters may now be others, and what follows from that is a ValueError.
    with contextlib.suppress(ValueError):
        zoo.results(model)
    return "opened"


def run(n_mutations):
    warnings.simplefilter("ignore")
    tally = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(n_mutations):
            signal.alarm(MOST_SECONDS)
            try:
                tally[outcome(seed, Path(folder) / "model.weald")] += 1
            except Exception as error:
                print(f"seed {seed}: {error!r:.300}", file=sys.stderr)
                tally["failed"] += 1
    return tally


if __name__ == "__main__":
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    print(dict(tally := run(int(sys.argv[1]))))
    sys.exit(tally["failed"] > 0)
