"""Submits the missing steps of a Makefile experiment to Slurm, as job arrays that wait for each other."""

import os
import shlex
import subprocess
from pathlib import Path

import click

from mklseg.cli import Command
from mklseg.files.streams import write_text
from mklseg.support.errors import DataError
from mklseg.support.messages import note


def _done(step: str, task: int) -> bool:
    return (
        subprocess.run(["make", "--question", "task", f"STEP={step}", f"TASK={task}"], capture_output=True).returncode
        == 0
    )


def _slurm(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise DataError(done.stderr.strip())
    return done.stdout.strip()


@click.command(cls=Command)
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("steps", metavar="STEP:TASKS...", nargs=-1)
@click.option("--sbatch", default="", help="Options for every job.")
@click.option("--wait", is_flag=True, help="Return only when the last job has ended.")
def main(folder: Path, steps: tuple[str, ...], sbatch: str, wait: bool) -> None:
    """Run from the Makefile, whose variables reach the jobs through the environment. FOLDER gets the logs."""
    record, jobs = folder / "jobs", list[str]()
    if record.exists() and (
        busy := set(record.read_text().split()) & set(_slurm("squeue", "--me", "-h", "-o", "%F").split())
    ):
        raise DataError(f"jobs of this experiment are still queued; wait, or run: scancel {' '.join(sorted(busy))}")
    folder.mkdir(parents=True, exist_ok=True)
    flags = os.environ.get("MAKEFLAGS", "")
    os.environ["MAKEFLAGS"] = (
        flags[flags.find("-- ") :] if "-- " in flags else ""
    )  # the variables, without the job server
    for step, _, count in (entry.partition(":") for entry in steps):
        if not (tasks := [str(task) for task in range(1, int(count) + 1) if not _done(step, task)]):
            continue
        after = [f"--dependency=afterok:{jobs[-1]}", "--kill-on-invalid-dep=yes"] if jobs else []
        names = [
            f"--job-name=mklseg-{step}",
            f"--output={str(folder).replace('%', '%%')}/{step}-%a.log",
            f"--array={','.join(tasks)}",
        ]
        script = f"exec make task STEP={step} TASK=$SLURM_ARRAY_TASK_ID"
        jobs.append(
            _slurm(
                "sbatch", "--parsable", "--export=ALL", *shlex.split(sbatch), *names, *after, "--wrap", script
            ).split(";")[0]
        )
        write_text(str(record), "\n".join(jobs))
        note(f"job {jobs[-1]}: {step}, tasks {', '.join(tasks)}")
    if not jobs:
        note("nothing is missing")
    elif wait:
        _slurm(
            "sbatch",
            "--wait",
            *shlex.split(sbatch),
            f"--dependency=afterany:{jobs[-1]}",
            "--output=/dev/null",
            "--wrap",
            "true",
        )
        if not _done(steps[-1].partition(":")[0], 1):
            raise DataError(f"a task failed; see {folder}, then submit again")


if __name__ == "__main__":
    main()
