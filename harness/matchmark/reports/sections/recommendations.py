"""Top-k recommendations, as tables and CSV."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from matchmark._util.csv_files import DictionaryColumn, encode_csv
from matchmark._util.text import escape_control_characters, escape_spreadsheet_formula
from matchmark.rec.experiment.recommend import Recommendation, Recommendations
from matchmark.reports.document import ReportTable
from matchmark.reports.sections.common import format_metric


def encode_recommendation_csv(recommendations: Recommendations) -> Iterator[bytes]:
    """A line for each recommended item."""
    reasons = ["; ".join(row) for row in recommendations.reasons]
    items = recommendations.items
    rows = np.arange(len(items)) if reasons else np.zeros_like(items)
    columns = recommendations.columns() | {"reasons": DictionaryColumn(rows, reasons or [""])}
    for name, column in columns.items():
        if isinstance(column, DictionaryColumn):
            texts = map(escape_spreadsheet_formula, map(escape_control_characters, column.texts))
            columns[name] = column._replace(texts=list(texts))
    return encode_csv(columns)


def build_recommendation_tables(
    model: str, recommendations: list[Recommendation], explain: bool, with_seen: bool
) -> list[ReportTable]:
    """A table for each user, with each item's reasons under it."""
    seen_policy = "may be listed" if with_seen else "are excluded"
    subtitle = f"By {model}, fitted on all the ratings. Items that the user rated {seen_policy}."
    unexplained = explain and not any(r.reasons for r in recommendations)
    notes = [f"{model} does not explain its predictions."] if unexplained else []
    tables = []
    for user, items in groupby(recommendations, key=lambda r: r.user):
        rows = []
        for _, rank, item, title, score, reasons in items:
            rows.append([f"{rank}.", format_metric(score), item, title])
            rows += [["", "", "", f"  {reason}"] for reason in reasons]
        title, headers = f"Top items for user {user}", ["rank", "score", "item", "title"]
        tables.append(ReportTable(title, headers, rows, subtitle, notes, text_columns=(2, 3)))
    empty = ReportTable("No items to recommend", ["item"], [], "Every item is already rated.")
    return tables or [empty]
