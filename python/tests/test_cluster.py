import asyncio
import os
import signal
import subprocess
import time
from pathlib import Path

from distributed import Client, LocalCluster

COUNT = 140
OPTIONS = {"n_workers": 3, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).glob("[!.]*/*")}


def busy_worker(cluster, run):
    """The address of a worker that has tasks, once some records are finished."""
    while run.poll() is None:
        busy = [address for address, worker in list(cluster.scheduler.workers.items()) if worker.processing]
        if busy and len(list(Path("cluster").glob("pending/*/*.record"))) >= 5:
            return busy[0]
        time.sleep(0.01)
    raise AssertionError("the run ended before a worker could be killed")


def test_a_cluster_that_loses_a_worker_gives_the_records_of_one_process(command, program):
    command(f"generate --target all --count {COUNT} --size 30 --out programs")
    command("label programs --jobs 1 --out alone")
    with LocalCluster(processes=True, **OPTIONS) as cluster, Client(cluster) as client:
        processes = client.run(os.getpid)
        words = ["label", "programs", "--out", "cluster", "--scheduler", cluster.scheduler_address]
        with subprocess.Popen([program, *words]) as run:
            os.kill(processes[busy_worker(cluster, run)], signal.SIGKILL)
            assert run.wait(600) == 0
    assert files("cluster") == files("alone")
    assert f"valid: {COUNT} records" in command("check cluster").stdout


def test_results_may_be_slow_to_arrive(command):
    command("generate --target arm32 --count 40 --size 10 --out programs")
    with LocalCluster(processes=True, **OPTIONS) as cluster:
        gather = cluster.scheduler.handlers["gather"]

        async def gather_slowly(keys):
            await asyncio.sleep(0.5)
            return await gather(keys)

        cluster.scheduler.handlers["gather"] = gather_slowly
        command(f"label programs --out cluster --scheduler {cluster.scheduler_address}")
    assert "valid: 40 records" in command("check cluster").stdout


def test_a_run_ends_when_its_scheduler_does(command, program):
    command(f"generate --target all --count {COUNT} --size 30 --out programs")
    with LocalCluster(processes=True, **OPTIONS) as cluster:
        words = ["label", "programs", "--out", "cluster", "--scheduler", cluster.scheduler_address]
        run = subprocess.Popen([program, *words], stderr=subprocess.PIPE, text=True)
        busy_worker(cluster, run)
        cluster.sync(cluster.scheduler.close)
    assert "the cluster failed" in run.communicate(timeout=600)[1]
    assert run.returncode == 2
