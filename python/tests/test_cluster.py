import os
import signal
import subprocess
import time
from pathlib import Path

from distributed import Client, LocalCluster

COUNT = 140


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
    options = {"n_workers": 3, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        processes = client.run(os.getpid)
        words = ["label", "programs", "--out", "cluster", "--scheduler", cluster.scheduler_address]
        with subprocess.Popen([program, *words]) as run:
            os.kill(processes[busy_worker(cluster, run)], signal.SIGKILL)
            assert run.wait(600) == 0
    assert files("cluster") == files("alone")
    assert f"valid: {COUNT} records" in command("check cluster").stdout
