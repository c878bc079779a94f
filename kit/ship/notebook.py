"""The notebook: the template's cells, with the plan and the runtime's modules put in."""

import ast
import json
import re
from graphlib import TopologicalSorter
from pathlib import Path
from pprint import pformat
from typing import Any

import nbformat

from kit.data.resources import PACKAGE, SHIPPED
from kit.runtime.errors import InputError

KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}


def runtime_cells() -> list[str]:
    """The runtime's modules, each after those that it imports. As cells they share one namespace instead."""
    cells, imports = {}, {}
    for path in sorted((PACKAGE / "runtime").glob("[!_]*.py")):
        cell = source = path.read_text(encoding="utf-8")
        nodes = [node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom)]
        siblings = [node for node in nodes if str(node.module).startswith("kit.")]
        for node in siblings:
            cell = cell.replace(f"{ast.get_source_segment(source, node)}\n", "")
        name = f"kit.runtime.{path.stem}"
        imports[name] = [str(node.module) for node in siblings]
        cells[name] = re.sub(r"\n{4,}", "\n\n\n", cell).strip()
    return [cells[name] for name in TopologicalSorter(imports).static_order()]


def render_notebook(plan: dict[str, Any]) -> str:
    """The same plan and runtime always give the same text, so its hash can name a submission."""
    template = (SHIPPED / "submission" / "notebook.py").read_text(encoding="utf-8")
    # As a Python literal, a class or run name stays text whatever it holds.
    inserts = {"plan": [f"PLAN = {pformat(plan, width=110, compact=True, sort_dicts=False)}"]}
    inserts["runtime"] = runtime_cells()
    cells = []
    for section in template.split("# %%")[1:]:
        title, _, body = (part.strip() for part in section.partition("\n"))
        if title == "[markdown]":
            cells.append(nbformat.v4.new_markdown_cell(re.sub(r"(?m)^# ?", "", body)))
        else:
            cells += [nbformat.v4.new_code_cell(source) for source in inserts.get(title, [body])]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNELSPEC})
    nbformat.validate(notebook)
    return nbformat.writes(notebook) + "\n"


def with_signs(notebook_text: str, signs: dict[str, int]) -> str:
    """A probe: the same notebook, runtime included, with one more entry in its plan."""
    notebook = json.loads(notebook_text)
    cell = next(cell for cell in notebook["cells"] if "".join(cell["source"]).startswith("PLAN = "))
    cell["source"] = f'{"".join(cell["source"])}\nPLAN["signs"] = {dict(sorted(signs.items()))!r}'
    return json.dumps(notebook, indent=1) + "\n"


def notebook_script(path: Path) -> str:
    """A notebook's code cells as one script."""
    try:
        cells = nbformat.read(path, as_version=4).cells
    except (ValueError, nbformat.ValidationError) as error:
        raise InputError(f"{path}: not a valid notebook. Build again.") from error
    return "\n\n".join(cell.source for cell in cells if cell.cell_type == "code") + "\n"
