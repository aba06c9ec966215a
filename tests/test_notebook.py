"""The notebook for Colab and Kaggle, whose cells run here as one program."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from testbed import faults, toy

NOTEBOOK = Path(__file__).parents[1] / "docs/notebook.ipynb"


def start_notebook(**settings):
    """The settings replace those that a user would type into the first cell."""
    cells = [
        "".join(cell["source"]) for cell in json.loads(NOTEBOOK.read_text())["cells"] if cell["cell_type"] == "code"
    ]
    program = "\n".join([cells[0], *(f"{name} = {value!r}" for name, value in settings.items()), *cells[1:]])
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.Popen([sys.executable, "-c", program], env=environment, stdout=subprocess.PIPE, text=True)


def test_the_notebook_goes_on_after_its_runtime_is_lost(cli, home, tmp_path, toy_model):
    (drive := tmp_path / "drive").mkdir()
    spreadsheet = toy.write_csv(drive / "pairs.csv", toy.pairs(600, seed=1000))
    settings = {"FOLDER": str(drive), "SPREADSHEET": str(spreadsheet), "INIT_OPTIONS": ["--base", str(toy_model)]}

    with start_notebook(**settings, MINUTES_BETWEEN_COPIES=0.001) as notebook:
        while not (drive / "mine.lrmt").exists():
            assert notebook.poll() is None
            time.sleep(0.05)
        faults.kill_tree(notebook.pid)
    run = cli.json("show", "mine")["run"]
    for worker in cli.json("status")["workers"]:
        faults.kill_tree(worker["pid"])
    shutil.rmtree(home)

    with start_notebook(**settings) as notebook:
        printed = notebook.stdout.read()
    assert notebook.returncode == 0
    assert f"Verdict on {run}" in printed
    assert "Resuming from step" in cli.run("logs", run).stdout
    source, translation = printed.strip().splitlines()[-2:]
    assert translation == " ".join(toy.DIALECT[word] for word in source.split())
    assert {"mine.html", "mine-review.xlsx", "mine.yaml", "mine.lrmt"} < {path.name for path in drive.iterdir()}
