import pytest

from unite_sdk.errors import UsageError
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.runs.overrides import parse_assignments, read_settings


def test_auto_follows_the_device_unless_a_file_names_a_preset():
    assert [resolve_config("auto", has_gpu).preset for has_gpu in (False, True)] == ["cpu", "edge"]
    assert resolve_config("auto", False, {"preset": "edge"}).preset == "edge"


def test_later_layers_win_and_the_rest_is_the_preset(tmp_path):
    (tmp_path / "a.yaml").write_text("finetune:\n  lr: 1e-4\n  batch: 2\nprompts:\n  0: sitting\n")
    assignments = parse_assignments(
        ["finetune.lr=3e-4", "stages=selftrain, finetune", "prompt={}: a clip", "prompts.v1.2=x"]
    )
    config = resolve_config("cpu", False, read_settings(tmp_path / "a.yaml"), assignments)
    assert (config.finetune.lr, config.finetune.batch, config.finetune.beta2) == (3e-4, 2, 0.999)
    assert config.stages == ("finetune", "selftrain")
    assert (config.prompt, config.prompts) == ("{}: a clip", {"0": "sitting", "v1.2": "x"})


def test_a_runs_own_config_reproduces_it(finished_run):
    stored = read_settings(finished_run / "config.yaml")
    assert resolve_config("auto", True, stored).model_dump(mode="json") == stored


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("selftrain.gama=1", "Did you mean 'selftrain.gamma'"),
        ("gamma=1", "Did you mean 'selftrain.gamma'"),
        ("finetune.batch=0", "finetune.batch cannot be 0"),
        ("selftrain.rule=vote", "'fused'.*'match_or_conf'"),
        ("prompt=no slot", "needs {}"),
        ("seed", "needs a value"),
        ("seed=[1", "not valid YAML"),
    ],
)
def test_wrong_settings_are_explained(assignment, message):
    with pytest.raises(UsageError, match=message):
        resolve_config("cpu", False, parse_assignments([assignment]))
