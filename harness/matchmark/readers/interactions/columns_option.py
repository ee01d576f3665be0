"""Parse `--columns` in each of its forms."""

from collections.abc import Sequence

from matchmark.errors import InputError, format_suggestion
from matchmark.readers.formats.header import normalize_name
from matchmark.readers.table.roles import ASSIGNABLE_ROLES, DETAIL_ROLES, ROLE_ORDER
from matchmark.readers.table.table import Table

_PLACEHOLDERS = ("", "-", "_")
_SYNONYMS = {"timestamp": "time", "date": "time", "count": "rating", "event": "kind", "skip": "-"}


def parse_columns_option(
    table: Table, arguments: Sequence[str], is_test: bool
) -> dict[str, int | None]:
    """`--columns` lists the columns of the roles, or the roles of the columns, or `role=column`.

    The result has a user and an item, unless the table has a header and only details are named.
    """
    lowered = [argument.lower() for argument in arguments]
    role_names = [argument for argument in lowered if argument not in _PLACEHOLDERS]
    if all("=" in argument for argument in arguments):
        assignments = [_resolve_pair(table, argument, is_test) for argument in arguments]
    elif {"user", "item"} <= set(role_names) <= set(ROLE_ORDER):
        in_order = role_names == [role for role in ROLE_ORDER if role in role_names]
        is_unique = (r in table.roles and len(table.find_candidates(r)) == 1 for r in role_names)
        if in_order and all(is_unique):
            assignments = [(role, table.find_candidates(role)[0]) for role in role_names]
        else:
            assignments = [(role, i) for i, role in enumerate(lowered) if role in ROLE_ORDER]
    elif table.header is None and {"user", "item"} <= set(role_names):
        roles = enumerate(_SYNONYMS.get(argument, argument) for argument in lowered)
        assignments = [(role, column) for column, role in roles if role not in _PLACEHOLDERS]
    elif len(arguments) > len(ROLE_ORDER):
        raise InputError(
            f"--columns takes at most these columns: {', '.join(ROLE_ORDER)}; "
            f"for {', '.join(DETAIL_ROLES)}, write each column as role=column"
        )
    else:
        positional = zip(ROLE_ORDER, arguments, strict=False)
        assignments = [(role, _resolve_column(table, argument)) for role, argument in positional]

    assigned = {role: column for role, column in assignments if column is not None}
    for role, column in assignments:
        if role not in ASSIGNABLE_ROLES:
            suggestion = format_suggestion(role, ASSIGNABLE_ROLES)
            raise InputError(f"--columns: unknown role '{role}'; {suggestion}")
        if column is not None and column >= table.width:
            raise InputError(f"{table.name} has {table.width} columns, too few for the {role}")
    columns = [column for _, column in assignments if column is not None]
    if {"basket", "item"} <= assigned.keys():
        if assigned.get("user") == assigned["basket"]:
            columns.remove(assigned["basket"])
        assigned.setdefault("user", assigned["basket"])
    is_partial = table.header is not None and all(role in DETAIL_ROLES for role, _ in assignments)
    has_ids = {"user", "item"} <= assigned.keys()
    if len(set(assigned.values())) < len(columns) or not (has_ids or is_partial):
        raise InputError("--columns requires a user, an item, and a distinct column per role")
    return dict(assignments) | assigned


def _resolve_pair(table: Table, argument: str, is_test: bool) -> tuple[str, int | None]:
    """A held-out file may lack a detail column that the training file has."""
    role, name = map(str.strip, argument.split("=", 1))
    role, header = role.lower(), map(normalize_name, table.column_names)
    is_absent = not name.isdecimal() and normalize_name(name) not in header
    if is_test and is_absent and role in DETAIL_ROLES:
        return role, None
    return role, _resolve_column(table, name)


def _resolve_column(table: Table, argument: str) -> int | None:
    if argument in _PLACEHOLDERS:
        return None
    header = table.header or []
    for normalize in (str, normalize_name):
        matches = [i for i, name in enumerate(header) if normalize(name) == normalize(argument)]
        if len(matches) == 1:
            return matches[0]
    if argument.isdecimal() and 1 <= int(argument) <= table.width:
        return int(argument) - 1
    advice = f"give a position from 1 to {table.width}"
    if header and not argument.isdecimal():
        advice = format_suggestion(argument, header)
    raise InputError(f"{table.name}: --columns '{argument}' matches no unique column; {advice}")
