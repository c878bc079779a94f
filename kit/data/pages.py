"""Self-contained HTML pages of text, figures and tables, in which every value is escaped; and tables as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd
from jinja2 import Template
from rich.console import Console
from rich.table import Table

from kit.data.pictures import data_url

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{{ title }}</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
p { margin: .3rem 0 }
img { max-width: 100% }
table { border-collapse: collapse }
td, th { padding: .15rem .8rem; border-bottom: 1px solid #ddd; text-align: left }
</style>
<h1>{{ title }}</h1>
{% for section in sections %}
<h2>{{ section.title }}</h2>
{% for line in section.lines %}<p>{{ line }}</p>
{% endfor %}
{% if section.figure %}<img alt="{{ section.title }}" src="{{ data_url(section.figure) }}">{% endif %}
{% if section.table is not none %}<table>
<tr>{% for name in section.table.columns %}<th>{{ name }}</th>{% endfor %}</tr>
{% for row in section.table.values %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table>{% endif %}
{% endfor %}
</html>
"""


@dataclass(frozen=True)
class Section:
    title: str
    lines: Sequence[str]
    figure: Figure | None = None
    table: pd.DataFrame | None = None


def render_page(title: str, sections: Sequence[Section]) -> str:
    return Template(PAGE, autoescape=True).render(title=title, sections=sections, data_url=data_url)


def render_table(table: pd.DataFrame) -> str:
    """In plain columns, of which none is wrapped."""
    grid, console = (
        Table(*table.columns, box=None, pad_edge=False),
        Console(width=10_000, markup=False, emoji=False, color_system=None),
    )
    for row in table.astype(str).to_numpy():
        grid.add_row(*row)
    with console.capture() as captured:
        console.print(grid)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())
