"""Sharing out jobs of a few microseconds, which threads started from Python could not pay for.

One thread leads: it posts a job of numbered tasks, and all claim tasks until none is left. The
leader waits only for tasks that were claimed, so a helper may come and go as it likes.

On a cluster each machine has a team and its own rows. They all take the same steps, because they
pool every sum over rows before they use it.
"""

import numpy as np

from weald.kernels.native.atomics import increase_by, increase_to, observe, pause
from weald.kernels.native.compiler import inlined, invoke, kernel, routine
from weald.kernels.native.memory import Buffer, Struct, address_of

_TASK_BITS = 10
MOST_TASKS = (1 << _TASK_BITS) - 1
# Signals. A job is its serial number and then its number of tasks.
_JOB, _N_DONE, FIRST_CLAIM = 0, 8, 16
_WORTH_SHARING = 400  # nanoseconds of work, roughly
_JOBS_A_VISIT = 512
_GLANCE, _PATIENCE = 2000, 20_000  # turns of waiting for a first job, and for the next


class Team(Struct):
    n_workers: int
    stop: Buffer[np.uint8]
    signals: Buffer[np.int64]  # from FIRST_CLAIM on, the last job in which each task was claimed
    task: int  # the address of a kernel of (subject, task number, worker)
    subject: int
    # On a cluster, the addresses of functions of (parts, their number, their distance, their size).
    # They put the total of all machines' parts in the first, and clear the others.
    pool_ints: int
    pool_floats: int


@inlined
def share(team: Team, task: int, subject: Struct, n_tasks: int, cost: int) -> None:
    _lead(team, task, address_of(subject), n_tasks, cost)


@routine
def _lead(team: Team, task: int, subject: int, n_tasks: int, cost: int) -> None:
    if team.n_workers == 1 or n_tasks == 1 or cost < _WORTH_SHARING:
        for number in range(n_tasks):
            invoke(task, subject, number, 0)
        return
    signals = team.signals
    job = ((signals[_JOB] >> _TASK_BITS) + 1) << _TASK_BITS | n_tasks
    team.task, team.subject, signals[_N_DONE] = task, subject, 0
    increase_to(signals, _JOB, job)
    _claim_tasks(team, job, 0)
    while observe(signals, _N_DONE) < n_tasks:
        pause()


@inlined
def _claim_tasks(team: Team, job: int, worker: int) -> None:
    """Each worker starts at its own tasks, whose data its cache is likely to hold.

    A claim succeeds only while its job is under way, and so while `team` describes that job.
    """
    signals, n_tasks = team.signals, job & MOST_TASKS
    number = worker * n_tasks // team.n_workers
    for _ in range(n_tasks):
        claim = FIRST_CLAIM + number
        if observe(signals, claim) < job and increase_to(signals, claim, job) < job:
            invoke(team.task, team.subject, number, worker)
            increase_by(signals, _N_DONE, 1)
        number = number + 1 if number + 1 < n_tasks else 0


@kernel
def assist(team: Team, worker: int) -> bool:
    """Help for a while. Returns whether jobs were still coming."""
    seen, n_jobs, patience = observe(team.signals, _JOB), 0, _GLANCE
    if seen > 0:
        _claim_tasks(team, seen, worker)
    while patience and n_jobs < _JOBS_A_VISIT:
        job, patience = observe(team.signals, _JOB), patience - 1
        if job > seen:
            _claim_tasks(team, job, worker)
            n_jobs, patience = n_jobs + 1, _PATIENCE
        seen = job
        pause()
    return n_jobs == _JOBS_A_VISIT


@kernel
def give_up_task(team: Team) -> None:
    """After an error in a helper's task: end the fit, and do not keep the leader waiting."""
    team.stop[0] = 1
    increase_by(team.signals, _N_DONE, 1)
