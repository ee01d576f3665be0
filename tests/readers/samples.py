"""A small ratings table, and helpers to write it and to assert on the loaded data set."""

import csv
import io
import random

import matchmark as mm

HEADER = ["user", "item", "rating", "timestamp"]
USERS = ["007", "7", "Nat", "Zoë", "123456789012345678901", *(f"u{n}" for n in range(15))]
ITEMS = ["0104257", "104257", "Amélie", *(f"m{n}" for n in range(17))]


def _generate_rows():
    rng = random.Random(0)
    pairs = rng.sample([(user, item) for user in USERS for item in ITEMS], 240)
    days = rng.sample(range(10_000, 19_000), len(pairs))
    return [
        [user, item, f"{rng.randint(1, 10) / 2:g}", str(day * 86_400)]
        for (user, item), day in zip(pairs, days, strict=True)
    ]


ROWS = _generate_rows()


def format_csv(rows, separator=",", **options):
    if len(separator) > 1:
        return "".join(separator.join(row) + "\n" for row in rows)
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


CLEAN_CSV = format_csv([HEADER, *ROWS])


def write_file(directory, content, name="ratings.csv"):
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_content(directory, content, **options):
    return mm.read_dataset(write_file(directory, content), **options)


def assert_rows_equal(dataset, rows=ROWS, times=True):
    """Assert that `dataset` has exactly `rows`, with ids sorted by length and then by text."""
    users, items = (
        sorted({row[side] for row in rows}, key=lambda name: (len(name), name)) for side in (0, 1)
    )
    assert (list(dataset.user_ids), list(dataset.item_ids)) == (users, items)
    expected = sorted(
        (users.index(row[0]), items.index(row[1]), float(row[2]), int(row[3]) if times else None)
        for row in rows
    )
    ratings = dataset.ratings
    timestamps = [None] * len(ratings) if ratings.times is None else ratings.times
    assert (
        list(zip(ratings.users, ratings.items, ratings.values, timestamps, strict=True)) == expected
    )
    assert (ratings.n_users, ratings.n_items) == (len(users), len(items))


def get_flags(dataset, name, side="item"):
    features = getattr(dataset.ratings, f"{side}_features")
    row = list(getattr(dataset, f"{side}_ids")).index(name)
    starts, columns, _ = features.flags
    return {features.flag_names[column] for column in columns[starts[row] : starts[row + 1]]}
