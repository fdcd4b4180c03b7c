"""Histogram boosting on a cluster: where the rows go, and starting again if a worker is lost."""

import contextlib
import pickle
import uuid
from typing import Any

import dask
import distributed
import numpy as np

from weald.dask.job import Job, Worker
from weald.dask.lockstep import Terms, boost, encode_partition, join_pieces
from weald.dask.pooling import Mailbox, PeerLost
from weald.encoding.sketches import Bins, bins_of
from weald.estimators.hold_out import count_watched

PATH = "partitioned"
MOST_ROWS = 2**30 - 1  # beyond, a histogram's 32-bit cells could overflow
_MOST_STARTS, _POLL_SECONDS = 4, 0.2
_BYTES_A_ROW, _BYTES_AN_OUTPUT, _BYTES_A_PLANE = 70, 32, 2


def check(model: Any) -> None:
    if callable(model.loss) or model.loss in ("absolute_error", "huber", "quantile"):
        raise ValueError(
            f"loss={model.loss!r} needs all of a leaf's rows in one place, so a cluster "
            f"cannot fit it."
        )
    if model.scoring != "loss" and model.early_stopping:
        raise ValueError("On a cluster, early stopping takes only scoring='loss'.")


def fit(job: Job) -> Any:
    client, survey = job.client, job.survey
    job.check_one_target()
    if survey.n_rows > MOST_ROWS:
        raise ValueError(f"X has {survey.n_rows:,} rows; boosting's limit is {MOST_ROWS:,}.")
    terms = _terms(job)
    _check_room(job, terms)
    lazy_terms, rows = dask.delayed(terms, traverse=False), job.lazy_rows()
    pieces = [dask.delayed(encode_partition)(lazy_terms, at, each) for at, each in rows]
    for _ in range(_MOST_STARTS):
        known, *held = client.compute([[job.lazy_known_rows(each) for _, each in rows], *pieces])
        model = job.empty_model(known.result())
        try:
            return _fit_once(job, model, terms, held)
        except PeerLost:
            continue
    raise RuntimeError(
        f"Workers were lost {_MOST_STARTS} times; see whether they ran out of memory."
    )


def _terms(job: Job) -> Terms:
    model, survey = job.model, job.survey
    factors = job.class_factors(getattr(model, "class_weight", None))
    n_rows = int(survey.counts[factors > 0].sum())
    model._choose_stopping(n_rows, False)
    n_watched = 0
    if model.do_early_stopping_ and model.validation_fraction is not None:
        n_watched = count_watched(model.validation_fraction, n_rows)
    levels = survey.schema.levels
    return Terms(
        bins=[
            Bins.of_levels(len(levels[at])) if at in levels else bins_of(column, model.max_bins)
            for at, column in enumerate(survey.columns)
        ],
        class_factors=factors,
        n_rows=n_rows,
        mean_weight=float((survey.weights * factors).sum()) / n_rows,
        y_range=np.array(survey.y_range if not survey.classes else [0.0, len(factors)]),
        watched_share=n_watched / n_rows,
        seed=model.random_state,
    )


def _check_room(job: Job, terms: Terms) -> None:
    n_classes, workers = len(terms.class_factors), job.workers()
    of_a_row = _BYTES_A_ROW + _BYTES_AN_OUTPUT * (n_classes if n_classes > 2 else 1)
    of_a_row += len(terms.bins) * (terms.dtype.itemsize + _BYTES_A_PLANE)
    needed, room = terms.n_rows * of_a_row, min(worker.room for worker in workers)
    if needed > room * len(workers):
        raise ValueError(
            f"Boosting these {terms.n_rows:,} rows takes about {needed / 1e9:.2f} GB, which needs "
            f"{int(needed // room) + 1} such workers; there are {len(workers)}."
        )


def _places(job: Job, workers: list[Worker], held: list[Any]) -> dict[Worker, list[Any]]:
    """A piece stays where it is, unless that worker has more than its share."""
    sizes = [size for size in job.sizes if size]
    holders, fair = job.client.who_has(held), sum(sizes) / len(workers)
    loads, places = dict.fromkeys(workers, 0), dict[Worker, list[Any]]()
    by_address, homeless = {worker.address: worker for worker in workers}, []
    for piece, size in zip(held, sizes, strict=True):
        worker = by_address.get(next(iter(holders.get(piece.key, ())), ""))
        if worker is None or loads[worker] + size / 2 > fair:
            homeless.append((piece, size))
        else:
            loads[worker] += size
            places.setdefault(worker, []).append(piece)
    for piece, size in homeless:
        loads[worker := min(workers, key=loads.__getitem__)] += size
        places.setdefault(worker, []).append(piece)
    return places


def _fit_once(job: Job, model: Any, terms: Terms, held: list[Any]) -> Any:
    """It empties `held`, so that no worker keeps its rows twice."""
    client, name = job.client, uuid.uuid4().hex
    distributed.wait(held)
    for piece in held:
        if piece.status == "error":
            piece.result()
    del piece
    places = _places(job, job.workers(), held)
    workers = list(places)
    on = [{"workers": [worker.address], "pure": False} for worker in workers]
    shares = [
        client.submit(join_pieces, places.pop(w), **at) for w, at in zip(workers, on, strict=True)
    ]
    held.clear()
    names = [f"{name}-{rank}" for rank in range(len(workers))]
    boxes = [
        client.submit(Mailbox, own, actor=True, **at) for own, at in zip(names, on, strict=True)
    ]
    tasks, mailboxes = [], []
    try:
        _wait(job, workers, [*shares, *boxes])
        mailboxes = client.gather(boxes)
        handles = pickle.dumps(mailboxes)
        for rank, worker in enumerate(workers):
            given = model, terms, shares[rank], worker.n_threads, names[rank], rank, handles
            tasks.append(client.submit(boost, *given, **on[rank]))
        _wait(job, workers, tasks)
        fitted, traffic = tasks[0].result()
    except BaseException:
        for mailbox, box in zip(mailboxes, boxes, strict=False):
            if box.status == "finished":
                mailbox.close()
        client.cancel([*tasks, *shares])
        raise
    job.log(n_workers=len(workers), **traffic)
    return fitted


def _wait(job: Job, workers: list[Worker], futures: list[Any]) -> None:
    """A task that is bound to a lost worker would wait for ever. A fault outranks a lost peer."""
    while True:
        with contextlib.suppress(TimeoutError):
            distributed.wait(futures, _POLL_SECONDS)
        errors = [future.exception() for future in futures if future.status == "error"]
        for error in errors:
            if not isinstance(error, (PeerLost, distributed.KilledWorker)):
                raise error
        if not {worker.address for worker in workers} <= job.client.nthreads().keys():
            raise PeerLost
        if all(future.done() for future in futures):
            if all(future.status == "finished" for future in futures):
                return
            raise PeerLost
