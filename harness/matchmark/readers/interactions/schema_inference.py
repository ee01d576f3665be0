"""Infer each column's role. Ambiguous input is rejected, with advice only if it is reliable."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn

from matchmark.errors import InputError
from matchmark.readers.config import ReadConfig
from matchmark.readers.formats.numbers import is_number
from matchmark.readers.interactions.column_samples import ColumnSample
from matchmark.readers.interactions.columns_option import parse_columns_option
from matchmark.readers.interactions.feedback import is_negative_kind
from matchmark.readers.table.roles import (
    ASSIGNABLE_ROLES,
    BASKET_NOUNS,
    DETAIL_ROLES,
    ROLE_ORDER,
    ROLES,
)
from matchmark.readers.table.table import Table

_NON_RATING_NAME = re.compile("price|cost|amount|revenue|age|year|order|position|rank|^time")
_RATING_NAME = re.compile("rating|score|stars")
_SEQUENCE_NAME = re.compile("^time|seq|step|offset|elapsed")
_MAX_LISTED_COLUMNS = 12
_MIN_INFERENCE_ROWS = 20


class ColumnSchema(NamedTuple):
    """Each role's column index. In implicit feedback, `rating` is the column of counts."""

    user: int
    item: int
    rating: int | None = None
    time: int | None = None
    kind: int | None = None
    label: int | None = None
    basket: int | None = None
    sequence: int | None = None
    price: int | None = None


@dataclass
class SchemaInferrer:
    """Call `infer_schema` first; the other methods inspect the columns it left unassigned."""

    table: Table
    config: ReadConfig
    is_test: bool = False
    extends_purchases: bool = False
    """Whether the table is held out from a purchase log, whose details it need not have."""

    def __post_init__(self) -> None:
        self.table = replace(self.table, roles=ROLES)
        self.assigned: dict[str, int | None] = {}
        self.named: dict[str, int | None] = {}  # by --columns

    @cached_property
    def samples(self) -> list[ColumnSample]:
        return ColumnSample.from_table(self.table)

    @property
    def unassigned(self) -> dict[int, ColumnSample]:
        assigned = self.assigned.values()
        return {index: sample for index, sample in enumerate(self.samples) if index not in assigned}

    @property
    def is_positional(self) -> bool:
        return self.table.header is None and not self.config.columns

    @property
    def is_inferred(self) -> bool:
        """Whether `--columns` names at most some details, and leaves the other roles to infer."""
        return "user" not in self.named

    @property
    def is_purchase_log(self) -> bool:
        """Whether there is a basket or a price, and no rating other than a quantity."""
        has_details = any(self.assigned.get(role) is not None for role in ("basket", "price"))
        if not (has_details or self.extends_purchases):
            return False
        rating = self.assigned.get("rating")
        if not (self.is_inferred or has_details):  # --columns may name a quantity as the rating
            return rating is None
        return rating is None or rating in self.table.find_candidates("count")

    def infer_schema(self) -> ColumnSchema:
        if self.table.width < 2:
            raise InputError(f"{self.table.name}: expected user and item columns, found one column")
        if self.config.columns:
            self.named = parse_columns_option(self.table, self.config.columns, self.is_test)
            self.assigned = dict(self.named)
        if self.is_positional:
            self._assign_by_position()
        elif self.is_inferred:
            self._assign_by_name()
        rating = self.assigned.get("rating")
        sample = None if rating is None else self.samples[rating]
        if sample and sample.is_boolean and not sample.numbers.size:
            self.assigned |= {"rating": None, "label": rating}
        if self.assigned.get("rating") is None or self._prefers_kinds():
            self._assign_feedback()
        if self.config.events and self.assigned.get("kind") is None:
            self.reject_table("--events requires a column of event kinds, and no name matches")
        if self.is_inferred and not self.is_positional:
            self._assign_details()
            self._reject_unassigned_ratings()
        return ColumnSchema(**self.assigned)  # type: ignore[arg-type]

    def _prefers_kinds(self) -> bool:
        """Whether event kinds take priority over a column that could be ratings or counts."""
        if self.config.events:
            return True
        is_generic = self.samples[self.assigned["rating"] or 0].normalized_name == "value"
        return self.is_inferred and (self.config.implicit or is_generic)

    def _assign_by_position(self) -> None:
        user, item, *rest = self.samples
        self.assigned = dict(zip(ROLE_ORDER[:4], range(self.table.width), strict=False))
        if self._is_matrix() and self.table.width > 4:
            self.reject_table("no header, and it looks like a matrix", self._format_wide_advice())
        if user.has_dates or item.has_dates or (item.has_times and len(rest) > 0):
            self.reject_table("no header, and the user or item column contains timestamps")
        if rest and rest[0].has_times and len(rest) == 1:
            advice = "If so, try --columns user,item,time"
            self.reject_table("the third column looks like a time", advice)
        if rest and rest[0].has_kinds and (len(rest) == 1 or rest[1].has_times):
            self.assigned |= {"rating": None, "kind": 2}
        elif rest and (rest[0].has_times or (rest[0].is_text and not rest[0].is_boolean)):
            self.reject_table("no header, and the third column contains no ratings")
        has_enough_rows = len(self.table.head) >= _MIN_INFERENCE_ROWS
        if has_enough_rows and user.is_row_number and len(rest) > 1 and rest[1].has_ratings:
            time = ",5" if len(rest) > 2 and rest[2].has_times else ""
            advice = f"If user, item and rating follow, try --columns 2,3,4{time}"
            self.reject_table("no header, and the first column contains row numbers", advice)
        has_more_ratings = has_enough_rows and any(sample.has_ratings for sample in rest[1:])
        if has_more_ratings or (len(rest) > 2 and not rest[1].has_times):
            self.reject_table("no header, and the columns are not just user, item, rating and time")
        if has_enough_rows and rest and rest[0].is_binary and not self.config.implicit:
            advice = f"If so, add --implicit; if it contains ratings, try {self.format_advice()}"
            self.reject_table("no header, and the third column may be a binary label", advice)
        if has_enough_rows and item.has_amazon_users and not user.has_amazon_users:
            reason = "no header, and the second column looks like Amazon reviewer ids"
            swapped, unchanged = self.format_advice(user=1, item=0), self.format_advice()
            self.reject_table(reason, f"If so, try {swapped}; if they are items, {unchanged}")

    def _assign_by_name(self) -> None:
        roles = ("user", "item", "rating", "time")
        candidates = {role: self._find_unnamed(role) for role in roles}
        if self.config.implicit:
            candidates["rating"] = self._find_unnamed("count") or candidates["rating"]
        self.assigned |= {role: columns[0] for role, columns in candidates.items() if columns}
        for role, columns in candidates.items():
            self._assign_unique(role, columns)
        if "user" not in self.assigned and (self.config.implicit or not candidates["rating"]):
            self._assign_detail("basket")
            if (basket := self.assigned.get("basket")) is not None:
                self.assigned["user"] = basket
        if missing := [role for role in ("user", "item") if role not in self.assigned]:
            reason = f"no column name matches the role {missing[0]}"
            if self._is_matrix() and "item" in missing and "rating" not in self.assigned:
                self.reject_table(reason, self._format_wide_advice())
            if len(missing) == len(self.unassigned) == 1:
                advice = self.format_advice(**dict.fromkeys(missing, *self.unassigned))
                self.reject_table(reason, f"Try {advice}")
            self.reject_table(reason)

    def _find_unnamed(self, role: str) -> list[int]:
        return [n for n in self.table.find_candidates(role) if n not in self.named.values()]

    def _assign_details(self) -> None:
        """Details take only the columns that no other role has, and are never an error."""
        for role in ("sequence", "basket", "price"):  # a numeric order number is a sequence
            self._assign_detail(role)
        if self.is_purchase_log and not self.assigned.keys() & {"rating", "kind"}:
            self._assign_unique("rating", self._find_unnamed("count"))
        # `split` writes an undated order as "position". In other files that is a rank or a line.
        others = {n: s for n, s in self.unassigned.items() if s.name not in ("count", "query")}
        is_ambiguous = self.assigned.keys() & {"time", "basket", "sequence", "label"}
        if [sample.name for sample in others.values()] == ["position"] and not is_ambiguous:
            self.assigned["sequence"] = next(iter(others))

    def _assign_detail(self, role: str) -> None:
        if role in self.assigned:
            return
        unassigned = self.unassigned
        for group in DETAIL_ROLES[role]:
            for index, sample in unassigned.items():
                if sample.normalized_name not in group.split():
                    continue
                is_flag = group == BASKET_NOUNS and sample.is_boolean
                if not (is_flag or (role == "sequence" and sample.is_text)):
                    self.assigned[role] = index
                    return

    def _assign_feedback(self) -> None:
        unassigned = self.unassigned
        if "kind" not in self.assigned:
            candidates = [n for n in self.table.find_candidates("kind") if n in unassigned]
            kinds = candidates or [n for n, sample in unassigned.items() if sample.has_kinds]
            self._assign_unique("kind", kinds)
        if self.assigned.get("kind") is not None and self.assigned.get("rating") is None:
            # Alongside event kinds a count is not a weight, but it is negative for a return.
            counts = (n for n in self.table.find_candidates("count") if n in unassigned)
            self.assigned["rating"] = next(counts, None)
        if "label" not in self.assigned:
            labels = [n for n, sample in self.unassigned.items() if sample.is_label]
            self._assign_unique("label", labels)

    def _assign_unique(self, role: str, columns: list[int]) -> None:
        if len(columns) > 1:
            names = " and ".join(repr(self.samples[n].name or n + 1) for n in columns)
            advice = self.format_advice(**{role: columns[0]})
            advice = advice and f"For the first, try {advice}"
            self.reject_table(f"{names} could each be the {role}", advice)
        if columns:
            self.assigned[role] = columns[0]

    def _reject_unassigned_ratings(self) -> None:
        """A log is implicit feedback only if no unassigned column could be ratings or counts."""
        if self.config.implicit or any(role in self.assigned for role in ("rating", "kind")):
            return
        if counts := self._find_unnamed("count"):
            reason = f"'{self.samples[counts[0]].name}' looks like counts, not ratings"
            advice = "To rank by plays or clicks, add --implicit. If they are ratings, try"
            self.reject_table(reason, f"{advice} {self.format_advice(rating=counts[0])}")
        numeric = {n: sample for n, sample in self.unassigned.items() if _is_quantity(sample, n)}
        if self.is_purchase_log:
            rated = (n for n, sample in numeric.items() if sample.has_ratings)
            names = {n: numeric[n].normalized_name for n in rated}
            numeric = {n: numeric[n] for n, name in names.items() if _RATING_NAME.search(name)}
        if numeric and "label" not in self.assigned:
            likely = [n for n, sample in numeric.items() if sample.has_ratings or len(numeric) == 1]
            likely = [n for n in likely if not _NON_RATING_NAME.search(numeric[n].normalized_name)]
            name = self.samples[(likely or list(numeric))[0]].name
            reason = f"no column name matches the role rating, but '{name}' is numeric"
            advice = "If the file has no ratings, add --implicit"
            if likely:
                advice += f". If that is the rating, try {self.format_advice(rating=likely[0])}"
            ordinals = [n for n, s in numeric.items() if _SEQUENCE_NAME.search(s.normalized_name)]
            if ordinals and "sequence" not in self.assigned:
                option = f"--columns sequence={self._format_argument(ordinals[0])}"
                advice += f". If '{numeric[ordinals[0]].name}' orders the events, try {option}"
            self.reject_table(reason, advice)

    def find_negative_flags(self) -> list[int]:
        return [n for n, s in self.unassigned.items() if s.is_boolean and is_negative_kind(s.name)]

    def find_unknown_flags(self) -> list[int]:
        """Return the boolean columns of unknown meaning, if no column implies feedback."""
        roles = ("rating", "kind", "label", "basket")
        if not self.is_inferred or any(self.assigned.get(role) is not None for role in roles):
            return []
        flags = [n for n, s in self.unassigned.items() if s.is_boolean and not _is_key_column(s, n)]
        return [n for n in flags if n not in self.find_negative_flags()]

    def format_time_advice(self) -> str | None:
        """Return the error for a run that needs times, if an unassigned column may have them."""
        index = next((n for n, sample in self.unassigned.items() if sample.has_times), None)
        if index is None or self.assigned.get("time") is not None:
            return None
        column, advice = self.samples[index].describe_column(index), self.format_advice(time=index)
        return f"{self.table.name}: no time column was read. If it is column {column}, try {advice}"

    def _is_matrix(self) -> bool:
        """Whether all columns but the first could be ratings of an item."""
        distinct = ({*sample.cells} - {".", "-", "?"} for sample in self.samples[1:])
        cells = [cell for column_cells in distinct for cell in column_cells]
        if self.table.width < 3 or not all(map(is_number, cells)):
            return False
        pooled = ColumnSample("", cells).numbers
        return len(pooled) > 0 and bool(abs(pooled).max() <= 100)

    def _format_wide_advice(self) -> str:
        cells = [cell for sample in self.samples[1:] for cell in sample.cells]
        sentinel = next((text for text in ("99", "0") if text in cells or f"{text}.0" in cells), "")
        option = f"--wide {sentinel} if {sentinel} means unrated" if sentinel else "--wide"
        return f"If each row is a user and each column an item, add {option}"

    def format_advice(self, **changes: int) -> str:
        """Format `--columns` for the assigned roles with `changes`; empty if an id is missing."""
        assigned = self.assigned | changes
        if assigned.get("user") is None or assigned.get("item") is None:
            return ""
        roles = [role for role in ASSIGNABLE_ROLES if assigned.get(role) is not None]
        if not DETAIL_ROLES.keys().isdisjoint(roles):
            pairs = (f"{role}={self._format_argument(assigned[role])}" for role in roles)
            return f"--columns {','.join(pairs)}"
        arguments = ",".join(self._format_argument(assigned.get(role)) for role in ROLE_ORDER)
        while arguments.endswith(",-"):
            arguments = arguments.removesuffix(",-")
        return f"--columns {arguments}"

    def _format_argument(self, column: int | None) -> str:
        if column is None:
            return "-"
        names = [sample.name for sample in self.samples]
        name = names[column]
        is_plain = name.isidentifier() and names.count(name) == 1 and name.lower() not in ROLE_ORDER
        return name if is_plain else str(column + 1)

    def reject_table(self, reason: str, advice: str = "") -> NoReturn:
        samples = enumerate(self.samples[:_MAX_LISTED_COLUMNS])
        columns = "; ".join(sample.describe_column(index) for index, sample in samples)
        columns += "; ..." * (self.table.width > _MAX_LISTED_COLUMNS)
        advice = advice or (
            "Give their names or numbers to --columns, in the order user, item, rating, time, "
            "event kind, boolean label, with - for a role that the file lacks"
        )
        raise InputError(f"{self.table.name}: {reason}. Its columns are: {columns}. {advice}")


def _is_quantity(sample: ColumnSample, column: int) -> bool:
    is_other = _is_key_column(sample, column) or sample.has_times or sample.is_boolean
    return sample.numbers.size > 0 and not is_other


def _is_key_column(sample: ColumnSample, column: int) -> bool:
    """Whether the column is an id, `split`'s query number, or pandas' row number."""
    name = sample.normalized_name
    is_row_number = column == 0 and name in ("", "index", "unnamed0")
    return name.endswith("id") or name == "query" or is_row_number
