"""Results as one self-contained web page."""

import base64
import hashlib
from collections.abc import Callable

import jinja2

from matchmark._util.text import escape_control_characters
from matchmark.reports.document import Reproduction
from matchmark.reports.renderers.html.drawing import use_chart_style
from matchmark.reports.renderers.html.glossary import build_glossary, find_terms
from matchmark.reports.renderers.html.grid import build_grid
from matchmark.reports.renderers.html.outline import build_outline, format_page_title
from matchmark.reports.sections.common import WARNING, format_metric
from matchmark.reports.sections.verdict import build_verdict, build_winners_table
from matchmark.results.analysis.history import sort_by_date
from matchmark.results.result import Result


def render_html(results: list[Result], reproduce: Callable[[Result], Reproduction | None]) -> str:
    """The page embeds its style, script and charts, and may load nothing else."""
    history = sort_by_date(results)
    result = history[-1]
    with use_chart_style():
        sections = build_outline(history, reproduce(result))
    loader = jinja2.PackageLoader(__name__, ".")
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        finalize=lambda value: escape_control_characters(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_metric"] = format_metric
    script, _, _ = loader.get_source(environment, "page.js")
    verdict = build_verdict(result)
    return environment.get_template("page.html").render(
        result=result,
        title=format_page_title(result),
        statements=[statement for statement in verdict if statement.topic != WARNING],
        warnings=[statement for statement in verdict if statement.topic == WARNING],
        winners=build_winners_table(result),
        sections=sections,
        terms=build_glossary(result),
        find_terms=find_terms,
        build_grid=build_grid,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
