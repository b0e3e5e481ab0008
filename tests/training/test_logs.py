import threading

import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from unite_sdk.training.logs import StageLog


def test_curves_need_no_thread_that_ctrl_c_could_wait_for_and_a_resumed_run_replaces_lost_steps(tmp_path):
    threads = set(threading.enumerate())
    for done, loss in ((0, 1.0), (2, 0.5)):
        log = StageLog(tmp_path, "finetune", 4, done)
        for step in range(done + 1, 5):
            log.add(step, 0.25, {"loss": torch.tensor(loss)})
        log.flush()
        assert set(threading.enumerate()) <= threads
        curves = EventAccumulator(str(tmp_path / "tensorboard/finetune")).Reload()
        log.close()
    points = [(point.step, point.value) for point in curves.Scalars("finetune/loss")]
    assert points == [(1, 1), (2, 1), (3, 0.5), (4, 0.5)]
    assert curves.Scalars("finetune/lr")[0].value == 0.25
