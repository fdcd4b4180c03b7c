"""One fit on a cluster, once its table has been surveyed."""

from typing import Any, NamedTuple

import dask
import numpy as np
from sklearn.base import clone

from weald.dask.survey import Rows, Survey, joined, known_rows
from weald.estimators.forest import Forest
from weald.estimators.targets import class_factors

TOPIC = "weald"  # of the scheduler's events
_USABLE_SHARE = 0.75  # of a worker's memory; Dask pauses it at 0.8
_PROGRAM_BYTES = 350 * 2**20  # Python, its libraries and the kernels


class Worker(NamedTuple):
    address: str
    n_threads: int
    room: float  # in bytes


class Job(NamedTuple):
    model: Any  # unfitted, with a number as its seed
    survey: Survey
    parts: list[Any]
    sizes: list[int]
    client: Any

    def workers(self) -> list[Worker]:
        self.client.wait_for_workers(1)
        found = self.client.scheduler_info(n_workers=-1)["workers"]
        return [
            Worker(address, worker["nthreads"], _room(worker["memory_limit"] or np.inf))
            for address, worker in sorted(found.items())
        ]

    def lazy_rows(self) -> list[tuple[int, Any]]:
        """The number of each partition that has rows, and what computes to its `Rows`."""
        survey = dask.delayed(self.survey, traverse=False)
        numbered = enumerate(self.parts)
        return [(at, survey.read(part)) for at, part in numbered if self.sizes[at]]

    def log(self, **facts: Any) -> None:
        self.client.log_event(TOPIC, facts)

    def check_one_target(self) -> None:
        if self.survey.n_targets > 1:
            raise ValueError(
                f"On a partitioned table, y must have one column, not {self.survey.n_targets}."
            )

    def class_factors(self, class_weight: Any) -> np.ndarray:
        """For each class, or one for a quantity."""
        survey = self.survey
        if class_weight is None:
            return np.ones(len(survey.counts))
        if isinstance(class_weight, str):  # a forest balances weights, and the others rows
            totals = survey.weights if isinstance(self.model, Forest) else survey.counts
            return class_factors(class_weight, survey.summary(), totals)
        factors = self.model._class_factors(class_weight, survey.summary(), None)
        if not (factors * survey.counts).any():
            raise ValueError("class_weight leaves no row with a non-zero weight.")
        return factors

    def lazy_known_rows(self, rows: Any) -> Any:
        return dask.delayed(known_rows)(rows, len(self.parts))

    def empty_model(self, known: list[Rows]) -> Any:
        """With all that follows from the table, and no tree."""
        model = clone(self.model)
        model._goes_on()
        model._set_schema(self.survey.schema)
        model._set_classes(self.survey.classes)
        model.n_outputs_, model._background = 1, self.survey.background(joined(known))
        return model


def _room(limit: float) -> float:
    return max(_USABLE_SHARE * limit - _PROGRAM_BYTES, limit / 10)
