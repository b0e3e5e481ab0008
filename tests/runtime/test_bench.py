import json

from unite_sdk.runtime.backends.providers import PROVIDERS


def test_bench_times_each_back_end(finished_run, domains, unite):
    status, output, _ = unite("bench", finished_run, domains / "test", "--seconds", "0.2", "--device", "cpu", "--json")
    speeds = json.loads(output)["backends"]
    assert (status, list(speeds)) == (
        0,
        [name for name in ("onnx", "openvino", "torch") if PROVIDERS[name].is_installed],
    )
    for speed in speeds.values():
        assert 0 < speed["model_ms"] < speed["median_ms"] <= speed["p99_ms"]
        assert speed["mean_views"] == 9
    assert speeds["onnx"]["peak_memory_mb"] < speeds["torch"]["peak_memory_mb"]
