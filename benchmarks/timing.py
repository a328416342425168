"""Timing a command in a process of its own, with its peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# A forked child starts with its parent's peak, so a small process in between does the starting and the measuring.
MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
open(sys.argv[1], "w").write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""


@dataclass
class Timed:
    seconds: float
    gigabytes: float  # the largest single process, mapped files included
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.1f} GB"


def timed(*command: object, cwd: Path, **variables: str) -> Timed:
    environment = os.environ | variables | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.NamedTemporaryFile("r") as peak:
        arguments, start = [sys.executable, "-S", "-c", MEASURE, peak.name, *map(str, command)], time.perf_counter()
        done = subprocess.run(arguments, cwd=cwd, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        return Timed(seconds, int(peak.read()) / (1e9 if sys.platform == "darwin" else 1e6), done.stderr + done.stdout)


def contender(side: str, function: str, *arguments: object, cwd: Path) -> Timed:
    """Run a function of ours.py or peers.py. If it returns seconds they count, and otherwise the whole process does."""
    run = timed(sys.executable, Path(__file__).with_name(f"{side}.py").absolute(), function, *arguments, cwd=cwd)
    return Timed(json.loads(run.output.splitlines()[-1]) or run.seconds, run.gigabytes, run.output)


def run_contender(functions: dict, arguments: list[str]) -> None:
    print(json.dumps(functions[arguments[0]](*arguments[1:])))
