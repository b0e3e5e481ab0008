"""How `benchmarks/gpu.py` spends a slot. Its real parts are rehearsed with `--tiny`."""

import json
import os

from gpu import Part, Results, run_slot


def test_results_outlast_a_crash_and_a_hang_and_the_rest_waits_for_the_next_slot(tmp_path):
    wanted = {
        "fine": Part(["-c", """print('words\\n[1]\\n{"rate": 1}')"""], 10),
        "crashes": Part(["-c", """print('{"rate": 2}'); raise SystemExit('no kernel image')"""], 10),
        "hangs": Part(["-c", "import time; time.sleep(600)"], 0),
        "too long": Part(["-c", "pass"], 60),
        "after it": Part(["-c", "pass"], 1),
    }
    results = Results(tmp_path)
    assert run_slot(wanted, results, 60, dict(os.environ)) == ["too long", "after it"]
    assert Results(tmp_path).ended() == {"fine": "done", "crashes": "failed", "hangs": "out of time"}
    rows = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert [(row["part"], row["rate"]) for row in rows if "rate" in row] == [("fine", 1), ("crashes", 2)]
    assert "no kernel image" in rows[3]["last_lines"]
