import pytest
import typer

from unite_sdk.cli.adapt import adapt
from unite_sdk.cli.repeats import Verb
from unite_sdk.errors import UsageError


def parse(arguments):
    app = typer.Typer()
    app.command(cls=Verb)(adapt)
    return typer.main.get_command(app).make_context("adapt", f"--source a --target b {arguments}".split()).params


def test_sources_add_up_and_a_later_setting_wins():
    params = parse("--source c --seed 1 --seed 2")
    assert (list(map(str, params["sources"])), params["seed"]) == (["a", "c"], 2)


@pytest.mark.parametrize("arguments", ["--target=c", "--eval c --eval d", "--stages distill --stages finetune"])
def test_no_value_is_dropped(arguments):
    with pytest.raises(UsageError, match=f"`{arguments[:6]}.* only once"):
        parse(arguments)
