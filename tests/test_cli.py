import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from marl_security import InputError
from marl_security.cli.main import main
from marl_security.jobs.config import load_config

GAME = "env: patrol-3x3-random\n"
BOMB = "a: &a [1, 1]\nb: &b [*a, *a]\n"
BAD_FILES = {
    GAME + "method: {round: 3}": "method: 'round' is not a setting. Did you mean 'rounds'?",
    GAME + "method: {rounds: -1}": "method.rounds: Input should be greater than or equal to 0",
    GAME + "method: {name: cfr}": "method: Should be a section whose 'name' is one of",
    "env: {density: [[0, 2]]}": "env: density.0.1: Input should be less than or equal to 1",
    "env: {density: [[0, 1], [0]]}": "env: density: row 1 has 1 values",
    "env: {density: [[0, 1]], post: [3, 3]}": "env: post: [3, 3] is off the map",
    "env: {game: pettingzoo, factory: 'os:getcwd'}": "import path in a file is not followed",
    "env: os:getcwd": "env: an import path in a file is not followed",
    "env: patrol-3x3-randm": "env: patrol-3x3-randm: neither a file nor",
    "seed: 1": "env: no game is named",
    "seed: 1\nseed: 2": "'seed' is given twice",
    "env: [": "not valid YAML",
    "env: !!python/object/apply:os.getcwd []": "not valid YAML",
    "": "expected lines of the form",
    BOMB: "the alias *a is not allowed",
    "env: " + "[" * 5000: "nested deeper than the limit",
}
BAD_COMMANDS = {
    "train demoo": "Did you mean 'demo'?",
    "train demo seed": "'seed' is not an override",
    "train demo env.horizn=3": "Did you mean 'horizon'?",
    "train demo env.density=absent.csv": "absent.csv: No such file",
    "train demo start_from=absent": "absent: no such run",
    "train patrol-3x3-exact env=patrol-7x7-gauss": "too large to solve exactly",
    "evaluate sweep": "brings no game of its own",
    "evaluate sweep --env patrol-5x5-gauss --against sweep": "'sweep' is no scripted attacker",
    "evaluate sweep --env patrol-5x5-gauss --effort huge": "effort: Input should be 'quick'",
    "evaluate .": "holds no policy.safetensors",
    "replay sweep --env patrol-3x3-gauss --out film.mp4": "ends in .gif",
}


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, tiny_effort):
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["marl-security", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_help_imports_no_heavy_library():
    code = "import sys, marl_security.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "numba", "numpy", "pydantic"} & set(loaded.stdout.split())


def test_list_names_the_games_configs_and_players(command):
    status, out, _ = command("list")
    assert status == 0
    assert {"patrol-7x7-gauss", "patrol-7x7-dedol", "sweep"} <= set(out.split())


def test_train_evaluate_and_replay_on_a_users_own_map(command, tmp_path):
    (tmp_path / "map.csv").write_text("0,5;0,1;0,9;0,3;0\n0,2;0,2;0,8;1;0\n0;0;0,3;0,4;0,5\n")
    small = "env.density=map.csv env.horizon=9 env.closed=[0,1] method.steps=2e4"
    status, out, err = command(f"train patrol-7x7-dqn {small} --out mine --json")
    assert status == 0
    for key in ("worst_case", "exploitability", "utility"):
        assert set(json.loads(out)[key]) == {"mean", "stderr", "kind"}
    assert "training 100%" in err
    assert "the truth can only be worse" in command("evaluate mine --effort quick")[1]
    assert "(estimate) for the defender" in command("evaluate mine --against walk")[1]
    assert command("replay mine --out mine.gif")[0] == 0
    assert (tmp_path / "mine.gif").read_bytes().startswith(b"GIF89a")


@pytest.mark.parametrize(("text", "message"), BAD_FILES.items(), ids=BAD_FILES.values())
def test_a_bad_config_exits_with_2_and_names_file_and_field(text, message, command, tmp_path):
    (tmp_path / "job.yaml").write_text(text)
    status, out, err = command("train job.yaml --json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: job.yaml")
    assert message in err
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(("line", "message"), BAD_COMMANDS.items())
def test_a_bad_command_exits_with_2_and_leaves_nothing(line, message, command, tmp_path):
    status, _, err = command(line)
    assert status == 2
    assert message in err
    assert not any(tmp_path.iterdir())


KEYS = st.sampled_from(
    [
        *(f"env{part}" for part in ("", ".density", ".post", ".entries", ".game", ".rewards")),
        *(f"method{part}" for part in ("", ".name", ".learner", ".learner.name", ".self_play")),
        *("evaluation", "evaluation.attackers", "start_from", "seed", "minutes"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 9) | st.floats() | st.text("ab:.@", max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "a"]), inner)
    ),
    max_leaves=6,
)


@given(st.lists(st.tuples(KEYS, VALUES), min_size=20, max_size=20))
def test_any_override_gives_a_config_or_a_clear_error(overrides):
    for key, value in overrides:
        try:
            config, game = load_config("patrol-3x3-exact", {key: value})
        except InputError:
            continue
        assert config.env == game.definition()
