"""What a caption must say of how a figure was made: what is held, sampled or left out."""

from collections.abc import Iterable, Iterator, Sequence

from timsah.inference.marginal.grid import Dimension
from timsah.inference.views import View
from timsah.matrix.model import Model
from timsah.present.wording import Words, bare
from timsah.sources.columns import Numbers


def sample_note(shown: int, rows: int, words: Words) -> str | None:
    """Says so when fewer rows are drawn than were fitted."""
    if shown >= rows:
        return None
    return words("sampled", shown=words.count(shown), rows=words.count(rows))


def left_out(names: Sequence[str], words: Words) -> str | None:
    """Names what had no room."""
    return words("left_out", names=words.listing(names)) if names else None


def _values(dimension: Dimension, words: Words) -> str:
    values = dimension.values
    if isinstance(values, Numbers) and values.kind == "number":
        return words.listing([words.amount(value, 4) for value in values.values])
    return words.listing([words.level(text) for text in dimension.texts])


def grid_notes(
    model: Model, others: Iterable[Dimension], words: Words, most: int = 8
) -> Iterator[str]:
    """What is held, and what is averaged over."""
    held, averaged = dict[str, None](), dict[str, None]()
    for each in others:
        if len(each) == 1:
            held[f"{bare(each.node)} = {_values(each, words)}"] = None
        else:
            is_whole = each.has_levels and not each.is_chosen
            averaged[bare(each.node) + ("" if is_whole else f" ({_values(each, words)})")] = None
    averaged |= {words("absorbed_name", name=bare(node)): None for node in model.formula.absorbed}
    if averaged:
        yield words("averaged", names=words.listing(list(averaged), most))
    if held:
        yield words("held", values=words.listing(list(held), most))


def held_notes(views: Sequence[View], words: Words) -> Iterator[str]:
    """For some panels together."""
    effects = views[0].effects
    notes = [
        *grid_notes(effects.model, (each for view in views for each in view.others), words, 13)
    ]
    if pinned := list(dict.fromkeys(name for view in views for name in view.pinned)):
        panels = words.listing([str(view.name) for view in views if view.pinned])
        notes.append(words("pinned_factors", panels=panels, names=words.listing(pinned)))
    if notes and len(views) > 1:
        yield words("unless_shown")
    yield from notes
    if notes or any(view.split and effects.is_numeric(view.split) for view in views):
        yield words("partial_residuals")
    if unknown := [str(view.name) for view in views if view.unknown]:
        yield words("not_drawn", names=words.listing(unknown))
