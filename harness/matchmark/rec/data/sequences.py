"""Each user's events in time order."""

from dataclasses import dataclass

from matchmark._util.arrays import Array, Indexes, Integers


@dataclass(frozen=True, eq=False)
class Sequences:
    """`sequences[user]` is `items[starts[user]:starts[user + 1]]`, oldest first."""

    starts: Integers
    items: Indexes
    times: Array
    """Of each event; where the data has only an order, its position in the user's sequence."""
    baskets: Indexes
    """The number of each event's basket among its user's, from 0."""
    kinds: Indexes | None = None
    """Each event's index in `kind_names`, if the data has kinds of event."""
    kind_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, user: int) -> Indexes:
        user = range(len(self))[user]
        return self.items[self.starts[user] : self.starts[user + 1]]
