import subprocess
import sys
from pathlib import Path

import pytest

from kit.cli.options import parse_duration


def test_the_demo_leaves_other_folders_alone(birdclef):
    Path("birdclef.toml").write_text('data = "real"')
    assert birdclef("demo", ".").code == 2
    assert [path.name for path in Path().iterdir()] == ["birdclef.toml"]


def test_an_option_wins_over_the_settings_file(birdclef, data):
    Path("birdclef.toml").write_text('data = "nowhere"')
    assert "nowhere" in birdclef("check", "--json").json["error"]
    assert birdclef("check", "--data", data.root).code == 0


def test_a_misspelt_setting_is_named(birdclef):
    Path("birdclef.toml").write_text('leaderbord = "local"')
    result = birdclef("submit")
    assert (result.code, "birdclef.toml: leaderbord" in result.err) == (2, True)


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("120m", 7200), ("1.5 h", 5400)])
def test_budgets(text, seconds):
    assert parse_duration(text) == seconds


def test_a_budget_without_a_unit_is_refused(birdclef):
    assert birdclef("dry-run", "--budget", "90").code == 2


def test_predict_imports_neither_torch_nor_the_kaggle_client_and_sends_no_telemetry(build, data, tmp_path):
    code = "import atexit, sys; atexit.register(lambda: print(sys.modules.keys() & {'torch', 'kaggle'}))\n"
    code += "from kit.cli.app import main; main()"
    command = [sys.executable, "-c", code, "predict", build.folder, data.test_soundscapes()[0], "--out", "out.csv"]
    result = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True, check=True)
    assert result.stdout.endswith("set()\n")
    assert not (tmp_path / "intel").exists()  # where OpenVINO's telemetry keeps its client id
