"""Each job beside its peers, one process after another, with a check that the outputs agree.

    python benchmarks/speed/run.py DATA [JOB]...

Memory is the peak of the sum over each process tree, which needs Linux.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import collaborative
import index
import likelihood
import metrics
import mining
import reading
from timing import Task

JOBS = likelihood.JOBS | index.JOBS | collaborative.JOBS | metrics.JOBS | mining.JOBS
JOBS |= reading.JOBS
PROJECT_DIRECTORY = Path(__file__).resolve().parents[2]


def get_resident_bytes(pid: int | str) -> int:
    """Return the resident memory of the process `pid` and its descendants."""
    try:
        process_bytes = (
            int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) * 1024
        )
        child_lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except (OSError, IndexError):
        return 0
    return process_bytes + sum(
        get_resident_bytes(child) for children in child_lists for child in children.split()
    )


def measure_process(
    python: Path, job_name: str, peer_index: int, task: Task, scratch_directory: Path
) -> tuple:
    """Run one implementation in a subprocess. Return its seconds, its output and its peak GB.

    Args:
        python: The interpreter.
        job_name: A key of `JOBS`.
        peer_index: An index into the job's peers, or -1 for dayzero.
        task: The job's input.
        scratch_directory: Holds the files that are exchanged with the subprocess.
    """
    exchange_path, log, peak = scratch_directory / "exchange.json", scratch_directory / "log", 0
    exchange_path.write_text(json.dumps(task))
    command = [python, __file__, "--peer", job_name, str(peer_index), exchange_path]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        while process.poll() is None:
            peak = max(peak, get_resident_bytes(process.pid))
            time.sleep(0.1)
    if process.returncode:
        sys.exit(log.read_text())
    return *json.loads(exchange_path.read_text()), peak / 1e9


def main(data_directory: Path, names: list[str]) -> None:
    """Run the jobs `names` on `data_directory`, and exit with an error if any outputs differ."""
    print("| Job | Library | Seconds | Peak GB | Ratio | Target | Outputs |\n" + "| --- " * 7 + "|")
    mismatches = []
    for name in names:
        job = JOBS[name]
        with tempfile.TemporaryDirectory() as directory:
            os.environ["DAYZERO_CACHE"] = directory  # No earlier result may be reused.
            task = job.prepare_task(data_directory, Path(directory))
            dayzero_seconds, task["dayzero_output"], memory = measure_process(
                Path(sys.executable), name, -1, task, Path(directory)
            )
            print(
                f"| {job.title} | dayzero | {dayzero_seconds:.3g} | {memory:.1f} | | | |",
                flush=True,
            )
            for peer_index, peer in enumerate(job.peers):
                python = PROJECT_DIRECTORY / peer.environment / "bin/python"
                seconds, output, memory = measure_process(
                    python, name, peer_index, task, Path(directory)
                )
                agrees, detail = job.check_agreement(task["dayzero_output"], output)
                mismatches += [] if agrees else [f"{name} beside {peer.name}"]
                cells = (
                    peer.name,
                    f"{seconds:.3g}",
                    f"{memory:.1f}",
                    f"{seconds / dayzero_seconds:.1f}",
                )
                print(f"| | {' | '.join(cells)} | {peer.target_speedup} | {detail} |", flush=True)
    if mismatches:
        sys.exit(f"The outputs differ: {', '.join(mismatches)}.")


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        selected_job, peer_index, file = JOBS[sys.argv[2]], int(sys.argv[3]), Path(sys.argv[4])
        run = selected_job.run_dayzero if peer_index < 0 else selected_job.peers[peer_index].run
        file.write_text(json.dumps(run(json.loads(file.read_text()))))
    elif not Path(sys.argv[1], "ml-1m.zip").is_file():
        sys.exit(f"{sys.argv[1]} holds no ml-1m.zip. Run: make bench DATA=DIRECTORY")
    elif unknown := set(sys.argv[2:]) - JOBS.keys():
        sys.exit(f"Unknown job {unknown.pop()}. Choose from: {', '.join(JOBS)}.")
    else:
        main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(JOBS))
