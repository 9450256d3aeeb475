"""Run the training on one device, or in one process for each of several."""

import json
import os
import socket
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import joblib
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment

from crlkit.core.discovery import load_plugin, loaded_plugins
from crlkit.core.errors import CrlkitError
from crlkit.core.progress import console
from crlkit.training.memory import allow_tuning
from crlkit.training.reporting import OnCheck
from crlkit.training.schedule import Record

Work = Callable[[Fabric, OnCheck], None]
RELAY_SECONDS = 0.2


def check_devices(device: torch.device, count: int) -> None:
    if device.type == "mps" and count > 1:
        raise CrlkitError("Apple's GPU is one device. Leave out --devices.")
    if device.type == "cuda" and (device.index or 0) + count > torch.cuda.device_count():
        raise CrlkitError(f"This machine has {torch.cuda.device_count()} GPUs. Lower --devices.")


def launch(work: Work, device: torch.device, count: int, on_check: OnCheck) -> None:
    """Several GPUs are counted on from `device`. `on_check` is always called in this process."""
    if count == 1:
        fabric = _fabric(device, 1)
        try:
            with torch.cuda.device(fabric.device) if device.type == "cuda" else nullcontext():
                work(fabric, on_check)
        except TypeError as error:
            if device.type != "mps" or "float64" not in str(error):
                raise
            raise CrlkitError(
                "This method computes in float64, which Apple's GPU lacks. Repeat it with --device cpu, "
                "which resumes."
            ) from None
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as thread:
        (checks := Path(folder, "checks.jsonl")).touch()
        relay = thread.submit(_relay, checks, on_check, ended := threading.Event())
        # Fabric's own launchers would run the user's script again in every process.
        shared = work, device, count, port, loaded_plugins(), checks
        try:
            joblib.Parallel(count, batch_size=1)(
                joblib.delayed(_work_as)(rank, *shared) for rank in range(count)
            )
        finally:
            ended.set()
        relay.result()


def _fabric(device: torch.device, count: int) -> Fabric:
    first = (
        torch.cuda.current_device() if device == torch.device("cuda") and count == 1 else device.index or 0
    )
    return Fabric(
        accelerator=device.type,
        devices=list(range(first, first + count)) if device.type == "cuda" else count,
        strategy="ddp" if count > 1 else "auto",
        # Fabric would otherwise take a SLURM, LSF or MPI job's tasks for this run's processes.
        plugins=[LightningEnvironment()],
    )


def _work_as(
    rank: int, work: Work, device: torch.device, count: int, port: int, plugins: list[str], checks: Path
) -> None:
    os.environ.update(LOCAL_RANK=str(rank), NODE_RANK="0", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    if "lo" in dict(socket.if_nameindex()).values():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    console.quiet = rank > 0
    allow_tuning()
    for plugin in plugins:
        load_plugin(plugin)

    def send(record: Record) -> None:
        if rank == 0:
            with checks.open("a") as file:
                file.write(json.dumps(record) + "\n")

    fabric = _fabric(device, count)
    fabric.launch()
    try:
        work(fabric, send)
    finally:
        torch.distributed.destroy_process_group()


def _relay(checks: Path, on_check: OnCheck, ended: threading.Event) -> None:
    done, is_last = 0, False
    while not is_last:
        is_last = ended.wait(RELAY_SECONDS)
        *lines, _ = checks.read_text().split("\n")
        for line in lines[done:]:
            on_check(json.loads(line))
        done = len(lines)
