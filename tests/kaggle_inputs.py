"""Running a notebook as Kaggle would, without any of the kit's help."""

import os
import shutil
import subprocess
import sys

# The notebook may import neither the kit nor torch.
RUNNER = """
import json, sys
sys.modules["kit"] = None
for cell in json.load(open("notebook.ipynb", encoding="utf-8"))["cells"]:
    if cell["cell_type"] == "code":
        exec("".join(cell["source"]), globals())
assert "torch" not in sys.modules
"""


def mount(root, data_root, dataset, newer_layout=True, hidden=True):
    """Copy the inputs under root/input. A commit run, which is not `hidden`, has no test audio."""
    competition = root / "input" / ("competitions/birdclef-2024" if newer_layout else "birdclef-2024")
    shutil.copytree(data_root, competition, ignore=shutil.ignore_patterns("solution.csv"))
    shutil.copytree(dataset, root / "input" / ("datasets/someone/models" if newer_layout else "models"))
    if not hidden:
        for path in (competition / "test_soundscapes").iterdir():
            path.unlink()
        (competition / "test_soundscapes" / "readme.txt").touch()
    return competition


def run_notebook(root, notebook_text, python=sys.executable):
    """The finished process. The notebook's output is in root/working."""
    (root / "working").mkdir()
    (root / "working" / "notebook.ipynb").write_text(notebook_text, encoding="utf-8")
    environment = os.environ | {"BIRDCLEF_INPUT": str(root / "input"), "TMPDIR": str(root)}
    return subprocess.run(
        [python, "-I", "-c", RUNNER], cwd=root / "working", env=environment, capture_output=True, text=True, timeout=300
    )
