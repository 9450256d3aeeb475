"""Ways to get jobs done: in this process, in a pool of processes, or on a Ray cluster.

Each yields the jobs as they end, with their records and seconds, and starts them in the order given.
"""

import logging
import os
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any

import torch
from joblib import cpu_count
from joblib.externals import loky

from crlkit.bench.jobs import Job, perform, perform_remotely
from crlkit.bench.records import Record
from crlkit.core.discovery import loaded_plugins
from crlkit.core.errors import CrlkitError, import_extra
from crlkit.core.progress import say
from crlkit.core.threads import thread_environment
from crlkit.runs.inference import choose_device

Ended = Generator[tuple[Job, Record, float]]

ATTEMPTS = 2
DIED = f"Its worker died {ATTEMPTS} times, which often means too little memory. Try fewer --workers."


def in_this_process(jobs: Sequence[Job]) -> Ended:
    return ((job, *perform(job)) for job in jobs)


def worker_environments(workers: int | None, threads: int, gpus: Sequence[str]) -> list[dict[str, str]]:
    """One for each worker. By default there is one worker for each GPU, or as many as the cores allow."""
    count = workers or min(max(1, cpu_count() // threads), len(gpus) or cpu_count())
    limits = thread_environment(threads)
    return [
        limits | ({"CUDA_VISIBLE_DEVICES": gpus[worker % len(gpus)]} if gpus else {})
        for worker in range(count)
    ]


def in_pool(jobs: Sequence[Job], workers: int | None) -> Ended:
    """Each worker is a pool of one, so that its death costs no other worker its job."""
    device = choose_device(jobs[0].device)
    workers = workers or (1 if device.type == "mps" else None)
    environments = worker_environments(workers, jobs[0].threads, visible_gpus(device))[: len(jobs)]

    say(f"Workers: {len(environments)}. Threads in each: {jobs[0].threads}.")

    def start(slot: int) -> Any:
        return loky.ProcessPoolExecutor(
            1, env=environments[slot], initializer=_end_with, initargs=(os.getpid(),)
        )

    pools = [start(slot) for slot in range(len(environments))]
    waiting, idle = deque((job, 1) for job in jobs), list(range(len(pools)))
    running: dict[Future[Any], tuple[int, Job, int]] = {}

    def hand_out() -> None:
        while waiting and idle:
            slot, (job, attempt) = idle.pop(), waiting.popleft()
            running[pools[slot].submit(perform_remotely, *_packed(job))] = slot, job, attempt

    try:
        hand_out()
        while running:
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            slot, job, attempt = running.pop(future)
            error = future.exception()
            if died := isinstance(error, loky.BrokenProcessPool):
                pools[slot].shutdown(kill_workers=True)
                pools[slot] = start(slot)
            if retried := died and attempt < ATTEMPTS:
                say(f"A worker died. Trying {job.cell} again.")
                waiting.appendleft((job, attempt + 1))
            idle.append(slot)
            hand_out()
            if not retried:
                record, seconds = future.result() if error is None else _lost(job, error, died)
                yield job, record, seconds
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def on_ray(jobs: Sequence[Job], address: str) -> Ended:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address.startswith(("127.", "localhost")):
        # Whatever its name says, this is what keeps Ray on loopback on Linux too.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = import_extra("ray", "ray")
    if not (connected := ray.is_initialized()):
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise CrlkitError(f"Cannot reach Ray at {address}: {error} Check it with `ray status`.") from None
    running: dict[Any, Job] = {}
    try:
        threads, device = jobs[0].threads, jobs[0].device
        gpus = int(device == "cuda" or (device == "auto" and "GPU" in ray.cluster_resources()))
        # Without max_calls=0, Ray would start a new process for each job that has a GPU.
        task = ray.remote(num_cpus=threads, num_gpus=gpus, max_retries=ATTEMPTS - 1, max_calls=0)(
            perform_remotely
        )
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(node.get("CPU", 0) >= threads and node.get("GPU", 0) >= gpus for node in nodes):
            say(f"Waiting for a node with {threads} CPUs and {gpus} GPUs, which the cluster lacks now")
        running = {task.remote(*_packed(job)): job for job in jobs}
        while running:
            [reference], _ = ray.wait(list(running))
            job = running.pop(reference)
            try:
                record, seconds = ray.get(reference)
            except ray.exceptions.RayTaskError as error:
                record, seconds = _lost(job, error.cause, died=False)
            except ray.exceptions.RayError as error:
                record, seconds = _lost(job, error, died=True)
            yield job, record, seconds
    finally:
        for reference in running:
            ray.cancel(reference, force=True)
        if not connected:
            ray.shutdown()


def check_cluster(address: str) -> None:
    """Ray itself would keep trying a wrong address for minutes."""
    if address == "auto":
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise CrlkitError(
            f"--ray takes HOST:PORT or auto, of a running cluster, but got {address!r}. On one machine, "
            "leave it out to use the pool."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, UnicodeError) as error:
        raise CrlkitError(f"Cannot reach Ray at {address} ({error}). Check it with `ray status`.") from None


def _packed(job: Job) -> tuple[list[str], bytes]:
    job = replace(job, device=job.device.partition(":")[0])  # A worker sees only its own GPU.
    return loaded_plugins(), bytes(loky.backend.reduction.dumps(job))


def _lost(job: Job, error: BaseException, died: bool) -> tuple[Record, float]:
    record = job.record.failed(error)
    return replace(record, error=DIED) if died else record, 0.0


def visible_gpus(device: torch.device) -> list[str]:
    """The values of CUDA_VISIBLE_DEVICES that workers may get."""
    if device.type != "cuda":
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(gpu) for gpu in range(torch.cuda.device_count())]
    return gpus if device.index is None else [gpus[device.index]]


def _end_with(parent: int) -> None:
    """A worker that outlived a killed command would hold its run's folder against the next one."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, the command ends its workers.
    threading.Thread(target=watch, daemon=True).start()
