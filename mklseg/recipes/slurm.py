"""Submits the missing tasks of an experiment to Slurm, as job arrays that wait for each other."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import click

from mklseg.cli import Command
from mklseg.files.streams import write_text
from mklseg.support.errors import DataError
from mklseg.support.messages import note


@dataclass(frozen=True)
class _Job:
    """`cluster` is empty unless `sbatch --clusters` sent the job elsewhere."""

    number: str
    cluster: str

    @classmethod
    def parse(cls, line: str) -> "_Job":
        number, _, cluster = line.partition(";")
        return cls(number, cluster)

    @property
    def place(self) -> list[str]:
        """The option by which Slurm's commands reach this job."""
        return [f"--clusters={self.cluster}"] if self.cluster else []


def _missing() -> dict[str, list[str]]:
    """The tasks still to do, by step. `make prepare` prints a line such as `split/1 split/4` for each step."""
    listed = subprocess.run(["make", "--silent", "--no-print-directory", "prepare"], stdout=subprocess.PIPE, text=True)
    if listed.returncode:
        raise DataError("nothing was submitted")
    steps: dict[str, list[str]] = {}
    for word in listed.stdout.split():
        step, _, task = word.partition("/")
        steps.setdefault(step, []).append(task)
    return steps


def _slurm(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise DataError(done.stderr.strip())
    return done.stdout.strip()


def _refuse_if_queued(record: Path) -> None:
    jobs = [_Job.parse(line) for line in record.read_text().split()] if record.exists() else []
    if not jobs:
        return
    queued = _slurm("squeue", "--me", "-h", "-o", "%F", *jobs[0].place).split()
    if busy := [job.number for job in jobs if job.number in queued]:
        cancel = shlex.join(["scancel", *jobs[0].place, *busy])
        raise DataError(f"jobs of this experiment are still queued; wait, or run: {cancel}")


def _keep_only_variables() -> None:
    """Make's variables must reach the jobs, but its job server cannot."""
    _, dashes, variables = os.environ.get("MAKEFLAGS", "").partition("-- ")
    os.environ["MAKEFLAGS"] = dashes + variables


def _submit(step: str, tasks: list[str], folder: Path, options: list[str], after: _Job | None) -> str:
    logs = str(folder).replace("%", "%%")
    options = [*options, f"--job-name=mklseg-{step}", f"--output={logs}/{step}-%a.log", f"--array={','.join(tasks)}"]
    if after:  # a job can wait only for one on its own cluster
        options += [*after.place, f"--dependency=afterok:{after.number}", "--kill-on-invalid-dep=yes"]
    script = f"exec make task STEP={step} TASK=$SLURM_ARRAY_TASK_ID"
    return _slurm("sbatch", "--parsable", "--export=ALL", *options, "--wrap", script)


@click.command(cls=Command)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--sbatch", default="", help="Options for every job.")
@click.option("--wait", is_flag=True, help="Return only when the last job has ended.")
def main(folder: Path, sbatch: str, wait: bool) -> None:
    """Run from the Makefile, whose variables reach the jobs through the environment. FOLDER gets the logs."""
    record = folder / "jobs"
    _refuse_if_queued(record)
    _keep_only_variables()
    steps = _missing()
    folder.mkdir(parents=True, exist_ok=True)
    options = shlex.split(sbatch)
    submitted: list[str] = []
    last = None
    for step, tasks in steps.items():
        submitted.append(_submit(step, tasks, folder, options, last))
        write_text(str(record), "\n".join(submitted))
        last = _Job.parse(submitted[-1])
        note(f"job {last.number}: {step}, tasks {', '.join(tasks)}")
    if last is None:
        note("nothing is missing")
    elif wait:
        after = [*last.place, f"--dependency=afterany:{last.number}"]
        _slurm("sbatch", "--wait", *options, *after, "--output=/dev/null", "--wrap", "true")
        if _missing():
            raise DataError(f"a task failed; see {folder}, then submit again")


if __name__ == "__main__":
    main()
