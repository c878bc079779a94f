"""The manual and the help describe the kit that there is."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from kit.cli.commands import app
from kit.plan.plan import Plan, PlanMember
from kit.train.recipe import load_recipe

CHECKOUT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]}


def leaves(group, prefix=()):
    for name, command in group.commands.items():
        yield from leaves(command, (name,)) if hasattr(command, "commands") else [((*prefix, name), command)]


COMMANDS = dict(leaves(get_command(app)))


def parse(line):
    words = shlex.split(line, comments=True)[1:]
    name = tuple(words[: 2 if words[0] == "probe" else 1])
    return name, COMMANDS[name].make_context("birdclef", words[len(name) :]).params


@pytest.mark.parametrize("name", COMMANDS, ids=" ".join)
def test_each_commands_help_has_an_example_of_it(birdclef, name):
    assert parse(birdclef(*name, "--help").out.partition("Example:")[2])[0] == name


def test_help_cuts_no_summary_off(birdclef):
    assert "..." not in birdclef("--help").out.partition("Commands:")[2]


def test_the_manuals_commands_parse_and_their_recipes_load():
    lines = [line for text in PAGES.values() for line in re.findall(r"(?m)^birdclef .*", text)]
    assert len(lines) > 40
    for name, given in map(parse, lines):
        if name != ("grid",) and given.get("recipe") and not given["recipe"].endswith(".toml"):
            load_recipe(given["recipe"], given["overrides"] or [])


def test_every_key_of_a_recipe_and_a_plan_is_described():
    text = "".join(PAGES[CHECKOUT / f"docs/{name}.md"] for name in ("training", "techniques"))
    for section, values in load_recipe("quick").model_dump().items():
        rows = "".join(re.findall(rf"(?m)^\| `{section}\.[^|]*", text))
        assert [key for key in values if not re.search(rf"[.`]{key}`", rows)] == []
    text = PAGES[CHECKOUT / "docs/planning.md"]
    assert [key for key in Plan.model_fields | PlanMember.model_fields if not re.search(rf"\b{key}\b", text)] == []


def test_links_and_named_modules_exist():
    def anchors(text):
        return [
            "",
            *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"#+ (.*)", text)),
        ]

    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            linked = (page.parent / target if target else page).read_text(encoding="utf-8")
            assert anchor in anchors(linked), (page.name, target)
        for module in re.findall(r"`((?:runtime|data|train|export|plan|ship|probe)/\w+\.py)`", text):
            assert (CHECKOUT / "kit" / module).is_file()
