"""Interpret feedback values: event kinds, booleans, and sentinels for "unrated"."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from matchmark._util.arrays import Flags, Floats
from matchmark.errors import InputError, format_suggestion
from matchmark.readers.formats.numbers import is_missing, is_number
from matchmark.readers.table.column import Column

_TRUE_WORDS = "1 1.0 +1 true t yes y like liked up positive"
_FALSE_WORDS = "0 0.0 -1 -1.0 false f no n dislike disliked down negative"
BOOLEAN_VALUES = dict.fromkeys(_TRUE_WORDS.split(), True)
BOOLEAN_VALUES |= dict.fromkeys(_FALSE_WORDS.split(), False)
_NEGATIVE_KIND = re.compile(
    r"dislik|unlik|return(s|ed)?( |$)|refund|remov|cancel|skip|hid(e|den)|thumbs? ?down|down ?vot|"
    r"not ?interested|un(follow|sub|fav|save)|delet|block|dismiss|reject|impression|^down$|negative"
)
_POSITIVE_KIND = re.compile(
    r"(page|product|item|detail)? ?(view|click|pv|cart|add ?to|purchas|buy|bought|transaction|"
    r"order|play|listen|watch|like|fav|wish|share|bookmark)(e|s|ed|out|ou?rite|list| ?cart| .*)?"
)


def _to_words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name).casefold()


def is_negative_kind(name: str) -> bool:
    return bool(_NEGATIVE_KIND.search(_to_words(name)))


def is_known_kind(name: str) -> bool:
    words = _to_words(name)
    return bool(_POSITIVE_KIND.fullmatch(words)) or (len(words) < 25 and is_negative_kind(words))


def compute_kind_weights(kinds: Column, weights: Mapping[str, float], is_test: bool) -> Floats:
    """Return a weight for each of `kinds.texts`; 0 for an excluded kind."""
    if not weights:
        is_positive = [bool(kind) and not is_negative_kind(kind) for kind in kinds.texts]
        return np.array(is_positive, np.float64)
    for kind in weights:
        if kind not in kinds.texts and not is_test:
            suggestion = format_suggestion(kind, kinds.texts)
            raise InputError(f"--events: no event has the kind '{kind}'; {suggestion}")
    return np.array([weights.get(kind, 0) for kind in kinds.texts], np.float64)


def parse_booleans(column: Column) -> Flags:
    """An empty cell is false."""
    texts = [text.casefold() for text in column.texts]
    unknown = np.array([text not in BOOLEAN_VALUES and not is_missing(text) for text in texts])
    column.reject_rows(unknown[column.codes], "is neither true nor false")
    return np.array([BOOLEAN_VALUES.get(text, False) for text in texts])[column.codes]


def is_sentinel(text: str, sentinels: Sequence[str]) -> bool:
    """Whether `text` equals one of `sentinels`, as text or as a number."""
    matches = (_to_float(text) == _to_float(sentinel) for sentinel in sentinels)
    return text.casefold() in sentinels or any(matches)


def _to_float(text: str) -> float:
    try:
        return float(text.replace(",", ".")) if is_number(text) else np.nan
    except ValueError:
        return np.nan


def clear_sentinels(column: Column, sentinels: Sequence[str]) -> Column:
    if not sentinels:
        return column
    texts = ["" if is_sentinel(text, sentinels) else text for text in column.texts]
    return replace(column, texts=texts)
