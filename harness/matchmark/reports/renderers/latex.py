"""Tables in LaTeX, with booktabs. All text is escaped, so that pdflatex can typeset it."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby

from matchmark._util.text import escape_control_characters
from matchmark.reports.document import (
    BEST_MARK,
    PAPER_TIE_MARK,
    PaperCell,
    PaperColumn,
    PaperTable,
    ReportTable,
)

PACKAGES = r"% \usepackage{booktabs,graphicx}"

_SYMBOLS = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # after a row's closing \\, a bare [ or * is read as that command's argument
    "*": "{*}",
    PAPER_TIE_MARK: r"$\dagger$",
}
_SUPPORTED_CHARACTERS = "ßæÆøØłŁœŒıİ\u2013\u2014\u2018\u2019“”…"
_COMBINING_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING_MARKS, "`'^~=u.\"rHvc", strict=True))
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=[!?`])(?=`)|(?<=')(?=')")
_MARKS = {"": "", BEST_MARK: r"\rlap{$^{*}$}", PAPER_TIE_MARK: r"\rlap{$^{\dagger}$}"}
_ARROWS = {None: "", True: r"$\uparrow$", False: r"$\downarrow$"}

# The capacity of an article's page in \footnotesize, in characters and in lines.
_VALUE_WIDTH, _PAGE_WIDTH, _MAX_CELL_WIDTH = 8, 80, 40
_PAGE_LINES, _HEADING_LINES = 45, 4
_MAX_UNSTACKED_COLUMNS = 6
"""With more, a metric's @k goes below its name."""


def escape_text(text: str) -> str:
    """A character that pdflatex has no glyph for is written as its code point."""
    composed = unicodedata.normalize("NFC", escape_control_characters(text.strip()))
    return _LIGATURE.sub("{}", "".join(map(_escape_character, composed)))


def _escape_character(character: str) -> str:
    if character.isascii() or character in _SUPPORTED_CHARACTERS or character in _SYMBOLS:
        return _SYMBOLS.get(character, character)
    decomposed = unicodedata.normalize("NFD", character)
    letter, accents = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and (accent := _ACCENTS.get(accents)):
        dotless = r"\i" if letter == "i" else letter
        return rf"\{accent}{{{dotless}}}"
    return f"(U+{ord(character):04X})"


def render_table(table: ReportTable) -> str:
    """A `table` environment, or several if it is longer than a page."""
    columns = [[row[i] for row in table.rows] for i in range(len(table.headers))]
    types = "".join(
        _get_column_type(c) if i in table.text_columns else "r" for i, c in enumerate(columns)
    )
    heading = [_format_row(map(escape_text, table.headers))]
    panels = []
    for rows in _paginate_rows(table.rows):
        body = [_format_row(map(_format_cell, row)) for row in rows]
        panels.append((_render_tabular(types, heading, body), _count_lines(rows)))
    return _render_floats(table.title, " ".join([table.protocol, *table.notes]), panels)


def render_paper_table(table: PaperTable) -> str:
    """Columns that do not fit the page's width go into further panels, below the first."""
    panels = []
    for columns in _split_columns(table.columns):
        rows = [[name, key] for key, name in table.names.items()]
        types = _get_column_type(table.names.values()) + "r" * len(columns)
        heading = _format_headings(table.row_header, columns)
        values = {key: [_format_value(c.cells.get(key)) for c in columns] for key in table.names}
        for page in _paginate_rows(rows):
            body = [_format_row([_format_cell(name), *values[key]]) for name, key in page]
            panels.append((_render_tabular(types, heading, body), _count_lines(page)))
    return _render_floats(table.title, table.caption, panels)


def _split_columns(columns: list[PaperColumn]) -> list[list[PaperColumn]]:
    """Panels of about equal width. A group is split only if it is wider than the page."""
    blocks = []
    for heading, members in groupby(columns, lambda column: column.group):
        group = list(members)
        widths = [max(_VALUE_WIDTH, len(column.header)) for column in group]
        if sum(widths) <= _PAGE_WIDTH:
            blocks.append((group, max(sum(widths), len(escape_text(heading)))))
        else:
            blocks += [([column], width) for column, width in zip(group, widths, strict=True)]
    total = sum(width for _, width in blocks)
    target_width = total / math.ceil(total / _PAGE_WIDTH)
    panels: list[list[PaperColumn]] = []
    used = math.inf
    for block, width in blocks:
        if used >= target_width or used + width > _PAGE_WIDTH:
            panels.append([])
            used = 0
        panels[-1] += block
        used += width
    return panels


def _format_headings(row_header: str, columns: list[PaperColumn]) -> list[str]:
    multicolumns, rules, first = [""], "", 2
    for group, members in groupby(columns, lambda column: column.group):
        count = len(list(members))
        multicolumns.append(rf"\multicolumn{{{count}}}{{c}}{{{escape_text(group)}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + count - 1}}}"
        first += count
    names = [escape_text(column.header) + _ARROWS[column.higher_is_better] for column in columns]
    if len(columns) > _MAX_UNSTACKED_COLUMNS:
        names = [r"\shortstack[r]{" + name.replace("@", r"\\@", 1) + "}" for name in names]
    headers = _format_row([row_header, *names])
    has_groups = any(column.group for column in columns)
    return [_format_row(multicolumns), rules, headers] if has_groups else [headers]


def _format_value(cell: PaperCell | None) -> str:
    if cell is None:
        return "--"
    value = re.sub("^-", "$-$", escape_text(cell.text))
    return (rf"\textbf{{{value}}}" if cell.bold else value) + _MARKS[cell.mark]


def _get_column_type(cells: Iterable[str]) -> str:
    return "l" if all(len(cell) <= _MAX_CELL_WIDTH for cell in cells) else r"p{0.5\linewidth}"


def _format_cell(text: str) -> str:
    """A value's mark is set outside its column, and a long spec may break after a comma."""
    if re.fullmatch(r"[\d.,]+[*=]", text):
        return rf"{text[:-1]}\rlap{{{text[-1]}}}"
    if len(text) <= _MAX_CELL_WIDTH:
        return escape_text(text)
    return r"\rightskip=0pt plus 1fil\relax " + escape_text(text).replace(",", r",\allowbreak{}")


def _format_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _count_lines(rows: list[list[str]]) -> int:
    return _HEADING_LINES + sum(1 + max(map(len, row)) // (_MAX_CELL_WIDTH + 1) for row in rows)


def _paginate_rows(rows: list[list[str]]) -> Iterator[list[list[str]]]:
    page: list[list[str]] = []
    for row in rows:
        if page and _count_lines([*page, row]) > _PAGE_LINES:
            yield page
            page = []
        page.append(row)
    yield page


def _render_tabular(types: str, heading: list[str], body: list[str]) -> str:
    """Shrunk to the line's width only if it is wider."""
    resize = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    lines = [r"\toprule", *heading, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([resize, rf"\begin{{tabular}}{{{types}}}", *lines, r"\end{tabular}}"])


def _render_floats(title: str, caption: str, panels: list[tuple[str, int]]) -> str:
    """`table` environments, each with as many panels as fit on a page."""
    pages: list[list[str]] = []
    free_lines = 0
    for panel, height in panels:
        if height > free_lines:
            pages.append([])
            free_lines = _PAGE_LINES
        pages[-1].append(panel)
        free_lines -= height
    captions = [f"{title}. {caption}", *[f"{title}, continued."] * (len(pages) - 1)]
    return "\n\n".join(
        "\n".join(
            [
                r"\begin{table}[!htbp]",
                r"\providecommand{\resizebox}[3]{#3}% without graphicx, nothing is shrunk",
                rf"\caption{{{escape_text(text)}}}",
                r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{4pt}",
                "\n\n\\medskip\n".join(page),
                r"\end{table}",
            ]
        )
        for text, page in zip(captions, pages, strict=True)
    )
