"""Tables as Markdown. All text is escaped."""

import re

from tabulate import tabulate

from matchmark._util.text import escape_control_characters
from matchmark.reports.document import PaperCell, PaperColumn, PaperTable, ReportTable, Statement

_INLINE_SYNTAX = re.compile(r"[\\`*_\[\]<>|~$&#!]|(?<=\w):(?=//)|(?<=www)\.")
_LIST_SYNTAX = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+](?:[-\s]|$)))")


def escape_text(text: str) -> str:
    """`text` on one line, escaped so that Markdown renders it literally."""
    inline = _INLINE_SYNTAX.sub(r"\\\g<0>", escape_control_characters(text).strip())
    return _LIST_SYNTAX.sub(lambda match: match[0] + "\\", inline)


def render_table(table: ReportTable) -> str:
    """A GitHub-flavoured section."""
    headers, *rows = ([*map(escape_text, row)] for row in (table.headers, *table.rows))
    blocks = [f"### {escape_text(table.title)}", escape_text(table.protocol)]
    if rows:
        grid = tabulate(rows, headers, "pipe", disable_numparse=True, colalign=table.alignments)
        blocks.append(grid)
    return "\n\n".join(filter(None, [*blocks, *map(escape_text, table.notes)]))


def render_paper_table(table: PaperTable) -> str:
    """Markdown has one line of headings, so each names its group if there are several."""
    groups = {column.group for column in table.columns}

    def format_header(column: PaperColumn) -> str:
        arrow = {True: " ↑", False: " ↓", None: ""}[column.higher_is_better]
        return escape_text(f"{column.group}: " * (len(groups) > 1) + column.header + arrow)

    def format_cell(cell: PaperCell) -> str:
        return (f"**{cell.text}**" if cell.bold else cell.text) + escape_text(cell.mark)

    rows = [
        [escape_text(name), *(format_cell(c.cells.get(key, PaperCell("-"))) for c in table.columns)]
        for key, name in table.names.items()
    ]
    headers = [table.row_header, *map(format_header, table.columns)]
    alignments = ["left", *["right"] * len(table.columns)] if rows else None
    grid = tabulate(rows, headers, "pipe", disable_numparse=True, colalign=alignments)
    suffix = "".join(f" on {group}" for group in groups if group and len(groups) == 1)
    return f"### {escape_text(table.title + suffix)}\n\n{grid}\n\n{escape_text(table.caption)}"


def render_verdict(statements: list[Statement]) -> str:
    items = "".join(f"- **{escape_text(s.topic)}:** {escape_text(s.text)}\n" for s in statements)
    return items and f"### Verdict\n\n{items}\n"
