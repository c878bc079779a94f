"""A strong ensemble from two CPU cores in about an hour. Repeat the command to resume.

Three small backbones are trained, and then trained on twice with their ensemble's pseudo-labels. The last round also
learns from every labelled soundscape, so only those before it have a validation score. OUT/plan.toml is its plan.
"""

from dataclasses import replace

from noisy_student import Rounds, make_parser

RECIPES = ["quick-efficientnet", "quick", "quick-mobilenet"]  # the first takes a core, and the others share one
TEACHERS = ["train.epochs=16", "noise.background=0.5"]
STUDENTS = ["train.epochs=24"]
LAST_ROUND = ["train.epochs=12", "labelled.chance=0.2", "labelled.held_out=0"]

if __name__ == "__main__":
    given = vars(make_parser(__doc__).parse_args())
    own = given.pop("settings", [])
    rounds = Rounds(RECIPES, settings=[*TEACHERS, *own], student_settings=[*STUDENTS, *own], warm=True, jobs=2, **given)
    rounds.require_same_work()
    rounds.train(0)
    rounds.train(1)
    rounds.write_plan(replace(rounds, student_settings=[*STUDENTS, *LAST_ROUND, *own]).train(2))
