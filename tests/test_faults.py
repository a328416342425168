"""Kills, full disks and Ctrl-C. Each stage runs in a forked child, which is stopped at a seeded moment."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from helpers import REPOSITORY, SHIFTSET, cli, command, manifest_bytes, stages
from shiftset import ShiftsetError
from shiftset.project.stages import read_stages

pytest_plugins = ["small"]
pytestmark = pytest.mark.slow


def hear_ctrl_c():
    """A shell's background jobs ignore SIGINT, and those under nohup SIGHUP, and so would their children."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.skipif(sys.platform != "linux", reason="forks after importing torch")
def test_killed_and_starved_stages_leave_nothing_half_done(small, finished):
    assert "survived" in command(sys.executable, REPOSITORY / "tests/saboteur.py", cwd=small.root)
    assert manifest_bytes(small) == manifest_bytes(finished)
    assert small.detection.read_bytes() == finished.detection.read_bytes()


def test_a_full_disk_is_named(small):
    import resource

    output = cli(
        "split", cwd=small.root, ok=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert "The disk is full" in output


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_embed_keeps_its_work(small, tiny, tmp_path, monkeypatch, stop):
    hook = (
        "import shiftset.encoders.cache as cache, shiftset.encoders.workers as encoder, time\ncache.SHARD_SECONDS = 0\n"
    )
    hook += "real = encoder.RunningEncoder.__call__\n"
    hook += "encoder.RunningEncoder.__call__ = lambda *both: time.sleep(0.3) or real(*both)\n"
    changes = {"embed.model": tiny.model, "embed.cache": tiny.cache}
    arguments = [
        sys.executable,
        "-c",
        hook + "import shiftset.__main__",
        "embed",
        *(f"-S{k}={v}" for k, v in changes.items()),
    ]
    with subprocess.Popen(
        arguments, cwd=small.root, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c
    ) as child:
        while not list((tmp_path / "cache").rglob("photos-*")) and child.poll() is None:
            time.sleep(0.02)
        child.send_signal(stop)
        assert "Traceback" not in child.stderr.read()
    assert child.returncode in (130, -signal.SIGKILL)
    summary = stages(small, "embed", changes=changes)
    assert ", 0 from the cache" not in summary
    assert ": 0 photos embedded" not in summary


def add_stage(work, name, script, outs=""):
    with work.pipeline.open("a") as pipeline:
        pipeline.write(f"  {name}:\n    cmd: {script}\n    outs: [{outs}]\n")


@contextmanager
def slowly(work, *arguments):
    """Start a command, and yield it once a stage of the user's that sleeps has begun."""
    add_stage(work, "nap", "python -c \"import time; print('asleep', flush=True); time.sleep(90)\"", outs="rested")
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(arguments, cwd=work.root, env=environment, preexec_fn=hear_ctrl_c, **options) as child:
        try:
            assert "asleep\n" in child.stdout
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_run_leaves_no_process_and_no_lock(small, stop):
    with slowly(small, *SHIFTSET, "run", "nap") as child:
        started = psutil.Process(child.pid).children(recursive=True)
        (os.killpg if stop == signal.SIGINT else os.kill)(child.pid, stop)  # a terminal sends Ctrl-C to them all
        assert child.wait(30) != 0
        assert started
        assert not any(process.is_running() for process in started)
    assert not any(json.loads((small.root / ".dvc/tmp/rwlock").read_text()).values())
    stages(small, "fetch")


def test_a_stage_that_ignores_ctrl_c_is_killed():
    script = (
        "import subprocess, psutil\nfrom shiftset.project import repro\nrepro.GRACE = 0.1\n"
        "stage = subprocess.Popen(['sh', '-c', 'trap \"\" INT; sleep 60 & echo; sleep 60'], stdout=subprocess.PIPE)\n"
        "stage.stdout.readline()\nstarted = psutil.Process().children(recursive=True)\nrepro._stop_children()\n"
        "print(len(started) > 1, all(not one.is_running() or one.status() == 'zombie' for one in started))"
    )
    assert command(sys.executable, "-c", script, cwd=REPOSITORY).startswith("True True\n")


def test_a_run_ends_although_a_stage_has_left_a_process_behind(small):
    add_stage(small, "board", "sleep 600 2>/dev/null & echo $! > board.pid")
    try:
        subprocess.run([*SHIFTSET, "run", "board"], cwd=small.root, stdout=subprocess.DEVNULL, check=True, timeout=90)
    finally:
        os.kill(int((small.root / "board.pid").read_text()), signal.SIGKILL)


def test_a_run_finishes_although_nobody_reads_its_output(small):
    add_stage(small, "talk", "seq 100000; touch finished")
    with subprocess.Popen([*SHIFTSET, "run", "talk"], cwd=small.root, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.close()
            child.wait(90)
        finally:
            child.terminate()
    assert (small.root / "finished").exists()


def test_a_lock_file_that_a_kill_has_cut_short_is_no_obstacle(small):
    rwlock = small.root / ".dvc/tmp/rwlock"
    rwlock.parent.mkdir(exist_ok=True)
    rwlock.write_text('{"write": {"data/sc')
    assert "corrupted" in command("dvc", "repro", "fetch", cwd=small.root, ok=False)
    assert "fetch (" in cli("run", "fetch", cwd=small.root)


@pytest.mark.parametrize("first", [[*SHIFTSET, "run", "nap"], ["dvc", "repro", "nap"]])
def test_a_second_run_is_refused_before_it_changes_anything(small, first):
    before = small.params.read_bytes()
    with slowly(small, *first):
        assert "Another stage" in cli("run", "--set", "seed=5", cwd=small.root, ok=False)
        with pytest.raises(ShiftsetError, match="Another stage"):
            stages(small, "scan")
    assert small.params.read_bytes() == before
    cli("run", "fetch", cwd=small.root)  # what was killed is no obstacle


def test_nothing_starts_while_a_stage_runs(small):
    before = small.params.read_bytes()
    with FileLock(small.scratch / "lock"):
        with pytest.raises(ShiftsetError, match="Another stage"):
            stages(small, "scan")
        assert "Another stage" in cli("run", "--set", "seed=5", cwd=small.root, ok=False)
    assert small.params.read_bytes() == before


def test_a_refusal_deletes_no_manifest(small):
    before = manifest_bytes(small)
    small.review.write_text("path,decision\nnorth/red/0.jpg,dorp\n")
    assert "keep, drop or nothing" in command("dvc", "repro", cwd=small.root, ok=False)
    assert manifest_bytes(small) == before
    outs = {out: how for stage in read_stages(small, []).values() for out, how in stage.outs.items()}
    assert all(outs[file].get("persist") for file in small.manifests.iterdir())
