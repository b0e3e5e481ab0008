import json
import signal
import subprocess
import sys
import time

from safetensors.torch import load_file

from unite_sdk.training.logs import read_metrics


def hear_ctrl_c():
    """A shell's background jobs, and their children, ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_run_killed_in_every_stage_ends_with_the_same_weights(adapt_arguments, finished_run, tmp_path, unite):
    out = tmp_path / "run"
    arguments = [*adapt_arguments, "--out", str(out), "--set", "checkpoint_seconds=0"]
    for stage, stop in (("distill", signal.SIGINT), ("finetune", signal.SIGTERM), ("selftrain", signal.SIGKILL)):
        command = [sys.executable, "-m", "unite_sdk", *arguments]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c)
        while not (out / f"checkpoints/{stage}.progress.safetensors").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert not (out / f"checkpoints/{stage}.safetensors").exists()

    status, _, messages = unite(*arguments)
    assert status == 0
    assert "Resuming selftrain after step" in messages
    resumed, unbroken = (load_file(run / "model/model.safetensors") for run in (out, finished_run))
    assert all(resumed[key].equal(unbroken[key]) for key in unbroken)
    assert read_metrics(out) == read_metrics(finished_run)
    assert json.loads((out / "report.json").read_text())["verdict"].startswith("Accuracy on the target is unverified")
    assert not list(out.rglob("*.partial"))
