"""Kills, full disks and Ctrl-C. Each stage runs in a forked child, which is stopped at a seeded moment."""

import os
import signal
import subprocess
import sys
import time

import pytest
from filelock import FileLock

from helpers import REPOSITORY, SHIFTSET, cli, command, manifest_bytes, stages
from shiftset import ShiftsetError


def hear_ctrl_c():
    """A shell's background jobs ignore SIGINT, and so would their children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.skipif(sys.platform != "linux", reason="forks after importing torch")
def test_killed_and_starved_stages_leave_nothing_half_done(work, demo):
    assert "survived" in command(sys.executable, REPOSITORY / "tests/saboteur.py", cwd=work.root)
    assert manifest_bytes(work) == manifest_bytes(demo)
    assert work.detection.read_bytes() == demo.detection.read_bytes()


def test_a_full_disk_is_named(work):
    import resource

    output = cli(
        "split", cwd=work.root, ok=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert "The disk is full" in output


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_embed_keeps_its_work(work, tiny, tmp_path, monkeypatch, stop):
    hook = "import shiftset.embed.cache as cache, shiftset.embed.encoder as encoder, time\ncache.SHARD_SECONDS = 0\n"
    hook += "real = encoder.Encoder.__call__\nencoder.Encoder.__call__ = lambda *both: time.sleep(0.3) or real(*both)\n"
    changes = {"embed.model": tiny.model, "embed.cache": tiny.cache}
    arguments = [
        sys.executable,
        "-c",
        hook + "import shiftset.__main__",
        "embed",
        *(f"-S{k}={v}" for k, v in changes.items()),
    ]
    with subprocess.Popen(arguments, cwd=work.root, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as child:
        while not list((tmp_path / "cache").rglob("photos-*")) and child.poll() is None:
            time.sleep(0.02)
        child.send_signal(stop)
        assert "Traceback" not in child.stderr.read()
    assert child.returncode in (130, -signal.SIGKILL)
    summary = stages(work, "embed", changes=changes)
    assert ", 0 from the cache" not in summary
    assert ": 0 photos embedded" not in summary


def test_ctrl_c_under_dvc(work):
    arguments = [*SHIFTSET, "run", "--set", "train.resnet.epochs=40"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    with subprocess.Popen(arguments, cwd=work.root, preexec_fn=hear_ctrl_c, **options) as child:
        for line in child.stdout:
            if "shiftset train resnet" in line:
                time.sleep(1)
                os.killpg(child.pid, signal.SIGINT)
                break
        assert "Traceback" not in child.stdout.read()
    assert child.returncode != 0
    assert "audit" in cli("run", "audit", cwd=work.root)


def test_two_stages_cannot_write_at_once(work):
    with FileLock(work.scratch / "lock"), pytest.raises(ShiftsetError, match="Another stage"):
        stages(work, "scan")
