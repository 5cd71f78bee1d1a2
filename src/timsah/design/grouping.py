"""An option whose values group the rows, such as `cluster` or `folds`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from timsah.base.arrays import Mask
from timsah.base.errors import TimsahError, shorten
from timsah.design.schema import columns_among, having, require_meaning
from timsah.design.spec import Uses, grouping, option
from timsah.expressions.evaluate import Scope
from timsah.expressions.learners import Learnt
from timsah.expressions.learning import learn
from timsah.formula.syntax import Call, Chain, Node, label, names_in
from timsah.sources.added import ADDED_COLUMNS
from timsah.sources.columns import Labels, as_labels
from timsah.sources.reading import Reading
from timsah.sources.source import Batch, Source

MOST_WAYS = 4


def _refuse_arithmetic(node: Node, what: str) -> None:
    """In a formula these operators cross and nest, so they are never taken as arithmetic here."""
    if isinstance(node, Chain) and not {"+", "-", "*", "/"}.isdisjoint(node.operators):
        combined = shorten(":".join(child.text for child in node.children))
        raise TimsahError(
            f"{what} takes one grouping. Write {combined!r} for a group per combination, "
            f"or I({shorten(node.text)}) for arithmetic."
            if all(names_in(child) for child in node.children)
            else f"{what} takes one grouping. Wrap any arithmetic in I(), as in 'I(year - 1)'."
        )
    bracketed = isinstance(node, Call) and node.function == "("
    if bracketed or (isinstance(node, Chain) and set(node.operators) <= {":", "^"}):
        for child in node.children:
            _refuse_arithmetic(child, what)


def ways_of(cluster: str, columns: Collection[str]) -> list[str]:
    """The groupings that `+` joins."""
    node = option(cluster, "cluster", columns)
    if not (
        isinstance(node, Chain)
        and set(node.operators) == {"+"}
        and all(map(names_in, node.children))
    ):
        return [cluster]
    if len(ways := list(dict.fromkeys(child.text for child in node.children))) > MOST_WAYS:
        raise TimsahError(
            f"cluster takes at most {MOST_WAYS} ways. Leave out those nested in another."
        )
    return ways


@dataclass(frozen=True, eq=False)
class Grouping:
    """Its expression, and what that has learnt."""

    given: Node
    learnt: Mapping[str, Learnt]

    @classmethod
    def of(
        cls, text: str, what: str, source: Source, fitted: Reading
    ) -> tuple["Grouping", Source, Reading]:
        """With the source and the reading that have its columns beside a model's."""
        given = option(text, what, source.names)
        assert given is not None
        _refuse_arithmetic(given, what)
        require_meaning([given])
        node = grouping(given)
        uses, names = Uses.of([node]), columns_among(names_in(node), [given], source)
        source = having(source, names)
        more = source.survey([name for name in names if name not in fitted.kinds], uses.labels)
        reading = fitted.widened(replace(more, labelled=uses.labels | uses.both))
        return cls(given, learn([node], source, reading, {})), source, reading

    def labels(self, batch: Batch) -> Labels:
        """Each row's group."""
        return as_labels(Scope(batch, self.learnt).column(grouping(self.given)))

    def require(self, lacking: Mask, noun: str) -> None:
        """Refuse fitted rows that are in no group."""
        if lacking.any() and label(self.given) in ADDED_COLUMNS.values():
            raise TimsahError(f"The array gives some fitted rows no {noun}. Fill it in.")
        if lacking.any():
            rule = f"!is.na({grouping(self.given).children[0].text})"
            raise TimsahError(
                f"The {noun} {shorten(label(self.given))!r} is missing in some fitted rows. Fill "
                f"it in, or leave those rows out with subset {shorten(rule)!r}."
            )
