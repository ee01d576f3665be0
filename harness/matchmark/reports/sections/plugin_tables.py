"""The registered plugin classes, as tables."""

import dataclasses
from typing import Any

from tabulate import tabulate

from matchmark.errors import SpecError, translate_plugin_errors
from matchmark.plugin.component import get_default, get_parameter_fields, get_summary_line
from matchmark.plugin.hookspecs import PROJECT
from matchmark.plugin.registry import KINDS, Registry
from matchmark.plugin.specs import format_key, format_value
from matchmark.reports.document import ReportTable


def list_plugin_records(registry: Registry) -> list[dict[str, Any]]:
    """Each registered class, with its parameters' defaults."""
    return [
        {
            "kind": kind,
            "name": name,
            "origin": entry.origin,
            "summary": get_summary_line(entry.cls),
            "parameters": ", ".join(map(_format_parameter, get_parameter_fields(entry.cls))),
        }
        for kind in KINDS
        for name, entry in registry.get_entries(kind).items()
    ]


def render_data_table(registry: Registry) -> str:
    """The named data sets, and whether each is available locally."""
    rows = []
    for name, cls in registry.get_classes("dataset").items():
        try:
            source = registry.configure("dataset", name).component
        except SpecError:
            source = None
        with translate_plugin_errors(f"the status of {name} failed"):
            status = source.status() if source else "needs parameters"
            rows.append((name, status, get_summary_line(cls)))
    return tabulate(rows, ("name", "status", "summary"), disable_numparse=True)


def _format_parameter(field: dataclasses.Field[Any]) -> str:
    with translate_plugin_errors(f"the default of {field.name} failed"):
        default = get_default(field)
    value = "?" if default is dataclasses.MISSING else format_value(default)
    return f"{format_key(field.name)}={value}"


def build_plugin_tables(records: list[dict[str, Any]]) -> list[ReportTable]:
    """A table for each kind."""
    tables, headers = [], ["name", "summary and parameters"]
    for kind, (_, _, title) in KINDS.items():
        rows = []
        for record in (record for record in records if record["kind"] == kind):
            rows.append([record["name"], record["summary"]])
            if record["origin"] != PROJECT:
                rows.append(["", f"  from {record['origin']}"])
            if record["parameters"]:
                rows.append(["", f"  {record['parameters']}"])
        tables.append(ReportTable(title, headers, rows, text_columns=(0, 1)))
    return tables
