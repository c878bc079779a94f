import shutil
import subprocess
from pathlib import Path

import pytest

from kit.plan import planner
from kit.plan.cost import ModelCost, Timings
from kit.plan.machine import start_capped_python
from kit.plan.plan import Plan, PlanMember, read_plan, write_plan
from kit.plan.speed import Speed
from kit.runtime.errors import InputError, KitError


@pytest.fixture
def known_costs(monkeypatch):
    """On a machine twice as fast as Kaggle's, so that the choice does not hang on a clock."""
    cost = ModelCost(load_s=1, front_end_s=0.001, network_s=0.01)
    speed = Speed(gflops=240, spectrograms_per_s=1)
    monkeypatch.setattr(planner, "measure", lambda models, *rest: Timings(speed=speed, models=[cost] * len(models)))


def test_all_keeps_every_run_equally_weighted(birdclef, run, folded_run, data):
    result = birdclef(
        "plan",
        run.folder,
        folded_run.folder,
        "--data",
        data.root,
        "--all",
        "--out",
        "p/p.toml",
        "--json",
        "--precision",
        "f32",
    )
    members = [(member["run"], member["weight"], member["precision"]) for member in result.json["members"]]
    assert members == [(str(run.folder), 0.5, "f32"), (str(folded_run.folder), 0.5, "f32")]
    assert result.json["projected_seconds"] > 0
    assert [member.run.resolve() for member in read_plan(Path("p/p.toml")).members] == [run.folder, folded_run.folder]


def test_the_projection_counts_each_fold_and_each_spectrogram_once(known_costs, run, folded_run, data):
    twin = shutil.copytree(run.folder, Path("twin"))
    plan = planner.make_plan([run.folder, twin, folded_run.folder], data, 7200, keep_all=True, int8=False)
    assert plan.projected_seconds == pytest.approx(2 * (4 * 1 + 1100 * 48 * (2 * 0.001 + 4 * 0.01)))


def test_a_tight_budget_keeps_the_better_run(known_costs, run, folded_run, data):
    plan = planner.make_plan([folded_run.folder, run.folder], data, 2500, keep_all=False, int8=False)
    assert [member.run for member in plan.members] == [run.folder]
    with pytest.raises(KitError, match="No run fits"):
        planner.make_plan([run.folder], data, 1000, keep_all=False, int8=False)


def test_a_folder_without_readable_audio_gives_no_projection(birdclef, build, run, own_data):
    for path in own_data.root.rglob("*.ogg"):
        path.write_text("broken")
    result = birdclef("plan", run.folder, "--data", own_data.root)
    assert (result.code, "no readable audio" in result.err) == (2, True)


def test_planning_again_keeps_an_edited_plan_and_only_that():
    plan, path = Plan(members=[PlanMember(run=Path("a"))]), Path("plan.toml")
    write_plan(plan, path)
    write_plan(plan, path)
    path.write_text(path.read_text().replace("weight = 1.0", "weight = 7"))
    write_plan(plan, path)
    assert [read_plan(found).members[0].weight for found in sorted(Path().iterdir())] == [7, 1]


def test_a_run_for_other_classes_is_refused(birdclef, run, own_data):
    own_data.sample_path.write_text("row_id,riser1,dodo\n")
    result = birdclef("plan", run.folder, "--data", own_data.root)
    assert (result.code, "dodo" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('[[members]]\nrun = "a"\nweight = -1', "members.0.weight"),
        ('[[members]]\nrun = "a"\nwieght = 1', "wieght is not a setting"),
        ('format = 2\n[[members]]\nrun = "a"', "upgrade"),
        ("", "members is missing"),
    ],
)
def test_a_bad_edit_is_named(text, named):
    Path("plan.toml").write_text(text)
    with pytest.raises(InputError, match=named):
        read_plan(Path("plan.toml"))


def test_a_capped_process_has_kaggles_instruction_set_and_at_most_its_cores():
    code = "import os, kit.runtime.ensemble as e; os.sched_getaffinity = lambda _: range(64)\n"
    code += "print(os.environ['ONEDNN_MAX_CPU_ISA'], e.usable_cores())"
    with start_capped_python(["-c", code], {}, stdout=subprocess.PIPE) as process:
        assert process.communicate()[0].split() == [b"AVX2", b"4"]
