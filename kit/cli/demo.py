"""Every step in turn on generated data, with no account, GPU or download."""

import logging
import shutil
from pathlib import Path

from kit.cli import output
from kit.cli.settings import SETTINGS_FILE
from kit.data.catalogue import read_catalogue
from kit.data.check import check_folder
from kit.data.competition import load_competition
from kit.data.documents import write_text
from kit.data.folder import DataFolder
from kit.data.resources import STATE_FOLDER
from kit.data.synthetic import generate_competition
from kit.plan.findings import examine
from kit.plan.plan import write_plan
from kit.plan.planner import Wishes, make_plan
from kit.plan.report import describe_findings
from kit.probe.campaign import write_campaign
from kit.probe.results import Results, read_results
from kit.probe.running import run_campaign
from kit.probe.weighing import choose_signs
from kit.runtime.errors import InputError
from kit.ship.builder import make_build
from kit.ship.dry_run import dry_run
from kit.ship.ledger import Entry, Ledger
from kit.ship.local_board import LocalBoard
from kit.ship.status import Pacing
from kit.ship.submit import submit
from kit.train.pipeline import train_run
from kit.train.recipe import load_recipe
from kit.train.run import RUN_FILE, open_run

log = logging.getLogger(__name__)

SETTINGS = '# The demo\'s defaults. Its data are synthetic.\ndata = "data"\nleaderboard = "local"\n'
SHORT_TRAINING = ["model.pretrained=false", "model.drop_stages=2", "train.epochs=5", "train.samples_per_epoch=256"]
SHORT_TRAINING += ["mel.n_mels=32", "mel.hop=1000"]  # enough for six synthetic calls
PITCHES = {"low": ["hooter1", "piper1"], "sliding": ["riser1", "faller1"], "high": ["ticker1", "triller1"]}
NEXT_STEPS = """\
The data are synthetic, so these scores say nothing about real birds. For a real competition:

  birdclef download --data data
  birdclef check --data data
  birdclef train standard --data data --out runs/a
  birdclef plan runs/a --data data --out plan.toml
  birdclef build plan.toml --data data --out build
  birdclef dry-run build --data data
  birdclef submit build --data data
  birdclef probe plan build --data data --out campaign"""


def run_demo(folder: Path) -> tuple[Entry, Results]:
    """The data and the run of an earlier demo in `folder` are used again."""
    settings = folder / SETTINGS_FILE
    if any(folder.glob("*")) and not (settings.is_file() and settings.read_bytes() == SETTINGS.encode()):
        raise InputError(f"{folder}: holds other files. Give the demo a new or empty folder.")
    write_text(settings, SETTINGS)
    competition, run_folder, plan_path = load_competition(), folder / "runs" / "demo", folder / "plan.toml"
    state = folder / STATE_FOLDER

    log.info("1/7 Generating synthetic calls in noise, in %s", folder)
    if not (folder / "data").exists():
        generate_competition(folder / "data", competition)
    data = DataFolder(folder / "data", competition)
    log.info("%s\n\n2/7 Train", output.describe_folder(check_folder(data, read_catalogue(data))))
    if not (run_folder / RUN_FILE).exists():
        train_run(load_recipe("quick", SHORT_TRAINING), data, run_folder)
    log.info("%s\n\n3/7 Plan", output.describe_run(open_run(run_folder)))
    planned = make_plan([run_folder], data, Wishes(competition.limit_s, smoothing=0))
    write_plan(planned.plan, plan_path)
    log.info("%s\n\n4/7 Build", describe_findings(planned.plan, examine(planned), competition.limit_s))
    build = make_build(plan_path, data, folder / "build", wheels=False)
    log.info("%s\n\n5/7 Dry run", output.describe_build(build))
    log.info("%s\n\n6/7 Submit", output.describe_dry_run(dry_run(build, data, state=state)))
    board, ledger = LocalBoard(data, state), Ledger(state)
    entry = submit(build, data, board, ledger)
    log.info("\n7/7 Probe")
    shutil.rmtree(folder / "campaign", ignore_errors=True)  # its scores are in the ledger
    campaign = write_campaign(
        build, PITCHES, choose_signs([2, 2, 2], 4, "signed"), data.root, folder / "campaign", ledger
    )
    run_campaign(campaign, data, board, ledger, Pacing(), wait=True, again=False)
    return entry, read_results(campaign, ledger, "local", "public", absent=0)
