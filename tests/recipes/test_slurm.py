"""`make slurm` on a real Slurm, started on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    if not all(map(shutil.which, ("slurmctld", "slurmd", "munged"))) or os.geteuid():
        pytest.skip("needs root, and Debian's slurmctld, slurmd, slurm-client and munge")
    home, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().partition(".")[0]
    (key := home / "key").write_bytes(os.urandom(64))
    key.chmod(0o600)
    (home / "slurm.conf").write_text(f"""ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
SlurmUser={getpass.getuser()}
AuthInfo=socket={home}/munge
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/control.pid
SlurmdPidFile={home}/node.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes={host} Default=YES
""")
    monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
    munge = f"munged -F -f --key-file={key} --socket={home}/munge --pid-file={home}/munge.pid --seed-file={home}/seed"
    daemons = []
    try:
        for line in (munge, "slurmctld -D", "slurmd -D"):
            daemons.append(
                subprocess.Popen(line.split(), stderr=subprocess.STDOUT, stdout=(home / f"{line[:6]}.log").open("w"))
            )
            wait_for((home / "munge").exists, 20)
        wait_for(lambda: "idle\n" in subprocess.getoutput("sinfo -h -o %T") + "\n", 60)
        yield
    finally:
        subprocess.run(["scancel", "--me"], capture_output=True, timeout=60)
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


def make(*arguments):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("MAKE", "MFLAGS"))}
    command = ["make", f"VENV={sys.prefix}", "READY=ready", "SPLITS=2", "CONFIG=fast", "METHODS=default", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_slurm_gives_the_local_result_after_a_kill(run, album, slurm):
    """MKLSEG_SLURM_IMAGES names another folder to run on, such as Caltech-101's."""
    for name in ("pyproject.toml", "ready"):
        Path(name).touch()
    shutil.copy(ROOT / "Makefile", "Makefile")
    images = os.environ.get("MKLSEG_SLURM_IMAGES")
    data = (f"DATA={images}",) if images else (f"DATA={shutil.move('photos', 'Zoë photos')}", "TRAIN=4", "TEST=4")
    submit = ("slurm", *data, "OUT=cluster", "SHARDS=3", f"SITE={ROOT}/configs/site.mk")
    subprocess.run(["scontrol", "update", "PartitionName=all", "State=DOWN"], check=True)  # no task may finish early
    job = make(*submit).split("job ")[1].partition(":")[0]
    subprocess.run(["scancel", f"{job}_3"], check=True)
    subprocess.run(["scontrol", "update", "PartitionName=all", "State=UP"], check=True)
    wait_for(lambda: not subprocess.getoutput("squeue -h"), 600)
    assert not Path("cluster/summary.txt").exists()
    assert "features, tasks 3\n" in make(*submit, "WAIT=1")
    assert "nothing is missing" in make(*submit)
    make("experiment", *data, "OUT=local")
    assert Path("cluster/summary.txt").read_text() == Path("local/summary.txt").read_text()


def test_jobs_on_another_cluster_are_not_submitted_twice(run, monkeypatch):
    """Stand-ins answer as Slurm does: `squeue` shows another cluster's jobs only when asked for them."""
    programs = {
        "make": "echo a/1; echo b/1 b/2",
        "sbatch": 'echo "$@" >> submitted; echo "41;far"',
        "squeue": 'case "$*" in *--clusters=far*) printf "CLUSTER: far\\n41\\n";; esac',
    }
    for name, script in programs.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{os.getcwd()}:{os.environ['PATH']}")
    line = [sys.executable, "-m", "mklseg.recipes.slurm", "logs", "--sbatch=--clusters=near,far"]
    subprocess.run(line, check=True)
    again = subprocess.run(line, capture_output=True, text=True)
    assert "scancel --clusters=far 41" in again.stderr
    _, second = Path("submitted").read_text().splitlines()
    assert "--clusters=far --dependency=afterok:41" in second
