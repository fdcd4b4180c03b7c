"""Adding up arrays across workers that all run the same steps.

Integer sums do not depend on their order. Floating ones are made of integers first.
"""

import ctypes
import math
import pickle
import queue
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from weald.kernels.native.compiler import callback
from weald.kernels.team import Team

_PATIENCE = 1.0  # seconds, before asking whether the sender is still there
_LIMB_BITS, _LEAST_EXPONENT, _N_LIMBS = 26, -1127, 84
_mailboxes: weakref.WeakValueDictionary[str, "Mailbox"] = weakref.WeakValueDictionary()


class PeerLost(Exception):
    """Another worker has died, or has left the fit."""


class Mailbox:
    """An actor. Its methods are coroutines so that they run without a change of thread."""

    def __init__(self, name: str) -> None:
        self.letters: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.is_open, _mailboxes[name] = True, self

    async def put(self, label: Any, content: bytes) -> bool:
        self.letters.put((label, content))
        return self.is_open

    async def close(self) -> None:
        self.is_open = False


class Peers:
    """One worker's view of those in a fit."""

    def __init__(self, name: str, rank: int, handles: bytes) -> None:
        """`handles` are all their mailboxes, pickled so that Dask takes them for no dependency."""
        self._own, self._others, self._rank = _mailboxes[name], pickle.loads(handles), rank
        self._early: dict[Any, bytes] = {}
        self._sent: list[Any] = []
        self._callbacks: list[Any] = []
        self.n_sums = self.n_bytes = 0
        self.error: BaseException | None = None

    def leave(self) -> None:
        self._own.is_open = False

    def add_ints(self, own: np.ndarray) -> np.ndarray:
        """Each step doubles the workers whose sum is known. Those left over pair up first."""
        self.n_sums += 1
        rank, n_workers, total = self._rank, len(self._others), own.copy()
        n_paired = 1 << n_workers.bit_length() - 1
        if rank >= n_paired:
            self._send(rank - n_paired, total)
            return self._receive(rank - n_paired, total)
        if has_extra := rank + n_paired < n_workers:
            total += self._receive(rank + n_paired, total)
        for bit in range(n_paired.bit_length() - 1):
            self._send(rank ^ 1 << bit, total)
            total += self._receive(rank ^ 1 << bit, total)
        if has_extra:
            self._send(rank + n_paired, total)
        return total

    def add_floats(self, parts: np.ndarray) -> np.ndarray:
        """The sum of all workers' `[part, place]` over the parts, whoever holds which."""
        fractions, exponents = np.frexp(np.nan_to_num(parts))
        first, shifts = np.divmod(exponents - 53 - _LEAST_EXPONENT, _LIMB_BITS)
        rest, limbs = np.ldexp(fractions, 53 + shifts), np.zeros((parts.shape[1], _N_LIMBS))
        places = np.arange(parts.shape[1]) * _N_LIMBS + first
        for step in range(3):
            limb = np.fmod(rest, 2.0**_LIMB_BITS)
            limbs += np.bincount((places + step).ravel(), limb.ravel(), limbs.size).reshape(
                limbs.shape
            )
            rest = (rest - limb) / 2.0**_LIMB_BITS
        limbs = self.add_ints(limbs.astype(np.int64))
        with np.errstate(over="ignore"):
            terms = np.ldexp(limbs, np.arange(_N_LIMBS) * _LIMB_BITS + _LEAST_EXPONENT)
        return np.array([math.fsum(each) for each in terms[:, limbs.any(axis=0)].tolist()])

    def join(self, team: Team) -> None:
        """From now on the team's kernels pool their sums. After a fault they stop."""

        def pooler(kind: Any, add: Callable[[np.ndarray], np.ndarray]) -> int:
            def pool(address: int, _: int, n_parts: int, distance: int, size: int) -> None:
                memory = (kind * ((n_parts - 1) * distance + size)).from_address(address)
                strides = distance * ctypes.sizeof(kind), ctypes.sizeof(kind)
                parts = np.ndarray((n_parts, size), kind, memory, strides=strides)
                try:
                    if self.error is None:
                        parts[0], parts[1:] = add(parts), 0
                except BaseException as error:
                    self.error, stop[0] = error, 1

            held, address = callback(pool, 5)
            self._callbacks.append(held)
            return address

        stop = team.stop
        team.pool_ints = pooler(
            ctypes.c_int32, lambda parts: self.add_ints(parts.sum(axis=0, dtype=np.int32))
        )
        team.pool_floats = pooler(ctypes.c_double, self.add_floats)

    def _send(self, rank: int, array: np.ndarray) -> None:
        self.n_bytes += array.nbytes
        self._post(rank, (self.n_sums, self._rank), array.tobytes())

    def _post(self, rank: int, label: Any, content: bytes) -> None:
        try:
            self._sent.append(self._others[rank].put(label, content))
        except RuntimeError as error:  # Dask knows that the actor is gone
            raise PeerLost from error

    def _receive(self, rank: int, like: np.ndarray) -> np.ndarray:
        while (wanted := (self.n_sums, rank)) not in self._early:
            try:
                label, content = self._own.letters.get(timeout=_PATIENCE)
                self._early[label] = content
            except queue.Empty:
                self._post(rank, None, b"")
            self._check_receipts()
        return np.frombuffer(self._early.pop(wanted), like.dtype).reshape(like.shape)

    def _check_receipts(self) -> None:
        answered = [receipt for receipt in self._sent if receipt.done()]
        self._sent = [receipt for receipt in self._sent if receipt not in answered]
        try:
            is_well = self._own.is_open and all(receipt.result() for receipt in answered)
        except Exception as error:
            raise PeerLost from error
        if not is_well:
            raise PeerLost
