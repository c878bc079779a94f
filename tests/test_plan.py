import shutil
import subprocess
from pathlib import Path

import pytest

from kit.plan.machine import start_capped_python
from kit.plan.plan import Plan, PlanMember, read_plan, write_plan
from kit.plan.planner import Wishes, make_plan
from kit.runtime.errors import InputError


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


def test_runs_of_one_shape_are_timed_once_and_share_their_spectrogram(known_costs, run, folded_run, data):
    folders = [run.folder, shutil.copytree(run.folder, Path("twin")), folded_run.folder]
    for _ in range(2):
        plan = make_plan(folders, data, Wishes(7200, keep_all=True, int8=False)).plan
    assert plan.projected_seconds == pytest.approx(2 * (4 * 1 + 1100 * 48 * (0.0005 + 2 * 0.001 + 4 * 0.01)))
    assert (len(known_costs), plan.post_settings()) == (2, {})


def test_a_tight_budget_keeps_the_better_run_or_fewer_folds(known_costs, run, folded_run, data):
    def members(*runs):
        plan = make_plan([each.folder for each in runs], data, Wishes(1500, int8=False)).plan
        return [(member.run, member.folds) for member in plan.members]

    assert (members(folded_run, run), members(folded_run)) == ([(run.folder, None)], [(folded_run.folder, 1)])


def test_a_budget_that_nothing_fits_names_the_cheapest_and_what_it_needs(known_costs, birdclef, folded_run, data):
    command = ["plan", folded_run.folder, "--data", data.root, "--precision", "f32", "--budget"]
    result = birdclef(*command, "21m")
    assert (result.code, f"one fold of {folded_run.folder}" in result.err, "to 22m" in result.err) == (1, True, True)
    assert (Path("plan.toml").exists(), birdclef(*command, "22m").code) == (False, 0)


def test_the_report_has_every_run_and_keeps_names_as_text(known_costs, birdclef, run, folded_run, data):
    odd = shutil.copytree(folded_run.folder, Path("<b>[red] $x$"))
    Path("plan.html").write_text("the user's own")
    result = birdclef("plan", run.folder, odd, "--data", data.root, "--precision", "f32", "--budget", "25m")
    assert all(words in result.out for words in (str(odd), "out: ", "2 labelled soundscapes", "plan-page.html"))
    page = Path("plan-page.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("&lt;b&gt;[red]", "data:image/png", "weakest species", "riser1"))
    assert ("<b>" in page, "http" in page.replace(page[page.index("base64") :].partition('"')[0], "")) == (False, False)
    assert Path("plan.html").read_text() == "the user's own"


def test_a_plan_keeps_all_its_settings_in_its_file():
    member = PlanMember(run=Path("a"), folds=2, shifted=True)
    plan = Plan(members=[member], blend="rank", boost=0.4, smoothing=[1, 2, 1], taxon_smoothing={"Aves": 0.2})
    write_plan(plan, Path("plan.toml"))
    assert read_plan(Path("plan.toml")) == plan


@pytest.mark.parametrize(
    ("top", "member", "named"),
    [
        ("", "folds = 2", "which has 1"),
        ("taxon_smoothing.Pisces = 0.1", "", "Pisces"),
        ("prior = 0.4", "", "several sites or hours"),
    ],
)
def test_an_edit_that_the_runs_or_the_data_cannot_serve_is_not_built(birdclef, run, data, top, member, named):
    Path("plan.toml").write_text(f"{top}\n[[members]]\nrun = '{run.folder}'\n{member}", encoding="utf-8")
    result = birdclef("build", "--data", data.root)
    assert (result.code, "plan.toml: " in result.err, named in result.err) == (2, True, True)


def test_a_folder_without_readable_audio_gives_no_projection(birdclef, build, run, own_data):
    for path in own_data.root.rglob("*.ogg"):
        path.write_text("broken")
    result = birdclef("plan", run.folder, "--data", own_data.root, "--all")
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
        ('smoothing = [1, 1]\n[[members]]\nrun = "a"', "odd number of weights"),
        ('smoothing = 0.8\n[[members]]\nrun = "a"', "0 to 0.5"),
        ('blend = "median"\n[[members]]\nrun = "a"', "'logit', 'rank' or 'minimum'"),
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
