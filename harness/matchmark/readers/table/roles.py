"""Column roles, and their aliases in headers."""

from collections.abc import Sequence

from matchmark.readers.formats.header import Roles, normalize_name


def _get_id_aliases(nouns: str) -> tuple[str, str]:
    """`userId` has priority over `user`, which is often a name."""
    return " ".join(f"{noun}id id{noun}" for noun in nouns.split()), nouns


USER_ALIASES = (
    *_get_id_aliases(
        "user customer cust reviewer member visitor client rater person profile viewer reader"
    ),
    "uid useridx userindex userno usernumber users",
    "username profilename reviewername customername",
    "session sessionid",
)
ITEM_ALIASES = (
    *_get_id_aliases("item"),
    *_get_id_aliases(
        "movie film product book artist track song anime game business article joke recipe beer "
        "video show place restaurant app"
    ),
    "isbn asin sku iid mid itemidx itemindex itemno itemnumber items stockcode",
    "parentasin isbn13",
    "newsid venueid poiid locationid",
)
TITLE_ALIASES = (
    "title movietitle booktitle filmtitle itemtitle producttitle songtitle",
    "itemname moviename productname artistname trackname gamename",
)
TIME_ALIASES = (
    "timestamp unixreviewtime unixtime unixtimestamp epoch tstamp ts timestampms timems",
    "datetime ratedat ratingtime ratingdate daterated eventtime eventtimestamp eventts eventdate",
    "date reviewdate reviewtime createdat created",
    "tdat invoicedate orderdate purchasedate transactiondate purchasedat viewedat clicktimestamp",
    "time",
)


def _get_number_aliases(noun: str) -> str:
    return f"{noun}id id{noun} {noun}no {noun}nr {noun}num {noun}number"


BASKET_NOUNS = "basket invoice receipt"
_HEADER_ROLES: Roles = {
    "user": USER_ALIASES,
    "item": (*ITEM_ALIASES, *TITLE_ALIASES),
    "rating": (
        "rating ratings",
        "bookrating movierating userrating itemrating productrating ratingvalue starrating",
        "stars star overall",
        "score reviewscore rate grade vote preference",
        "value",
    ),
    "count": (
        "count counts plays playcount listencount listens weight clicks views frequency",
        "quantity qty playtime hours",
    ),
    "time": TIME_ALIASES,
    "kind": (
        "eventtype eventkind eventname actiontype behaviortype behaviourtype interactiontype",
        "event action behavior behaviour interaction activity",
    ),
}
"""The roles that identify a header. Names such as "basket" and "step" also occur as ids."""
DETAIL_ROLES: Roles = {
    "basket": (
        "orderid idorder",
        *map(_get_number_aliases, ("invoice", "receipt", "basket", "transaction", "cart")),
        BASKET_NOUNS,
        "orderno ordernr ordernum ordernumber",
    ),
    "sequence": (
        "sequence seq",
        "sequencenumber sequenceno sequencenum seqnumber seqno seqnum eventsequence eventseq",
        "step stepnumber",
        "ordernumber ordernum",
    ),
    "price": ("unitprice priceperunit", "price", "itemprice productprice", "saleprice salesprice"),
}
"""Optional roles, which `--columns` assigns by `role=column`. No alias is an order's line."""
ROLES: Roles = {**_HEADER_ROLES, **DETAIL_ROLES}
LABEL_ALIASES = (
    "label like liked likes click clicked purchase purchased bought converted conversion positive "
    "watched read relevant interested thumbsup upvote recommend recommended feedback target y clk"
)
"""Aliases of a boolean column that marks the positive rows, with or without the prefix "is"."""
ROLE_ORDER = ("user", "item", "rating", "time", "kind", "label")
"""The roles that `--columns` can assign by position, in order."""
ASSIGNABLE_ROLES = (*ROLE_ORDER, *DETAIL_ROLES)


def format_column_label(name: str, index: int) -> str:
    return name or f"column {index + 1}"


def extend_roles(columns: Sequence[str]) -> Roles:
    """Return the roles that identify a header, plus the names in `--columns`."""
    names = [normalize_name(argument.rpartition("=")[2]) for argument in columns]
    extra_roles = {f"={name}": (name,) for name in names if not name.isdigit() and name}
    return {**_HEADER_ROLES, **extra_roles}
