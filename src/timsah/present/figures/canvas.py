"""What all figures share: colours, panels, labels that stay as typed, and saving."""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

import matplotlib.colors
import matplotlib.figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from matplotlib.ticker import AutoLocator

from timsah.base.errors import TimsahError, require_choice, shorten
from timsah.base.writing import PathLike, format_of, replacing
from timsah.present.figures.ticks import RoomyLocator, fitted_names

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#8C6D00")
MARKERS = "os^Dv<>P"
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#555555"
_CHARACTERS_ACROSS = 36  # of tick labels, in the narrowest panel
FORMATS = ("png", "svg", "pdf")


class Look(TypedDict, total=False):
    """What can be set on any figure."""

    title: str
    xlabel: str
    ylabel: str
    xlim: tuple[float, float]
    ylim: tuple[float, float]
    color: Any  # of what the figure is about
    label: str  # its name in the legend


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def plain(text: object, width: int = 200) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return shorten(str(text), width).replace("$", r"\$")


def style(axes: Axes) -> Axes:
    """A light grid behind the data, and no box."""
    axes.grid(True, color="#888888", alpha=0.22, linewidth=0.8)
    axes.set_axisbelow(True)
    if type(axes.xaxis.get_major_locator()) is AutoLocator and axes.name != "3d":
        axes.xaxis.set_major_locator(RoomyLocator())
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def panels(
    count: int,
    ax: Axes | None = None,
    across: int = 3,
    solid: int | None = None,
    height: float | None = None,
) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    """A new figure of some panels, or the user's own axes. Panel `solid` has three dimensions."""
    if ax is not None:
        if count > 1 or (solid is not None and ax.name != "3d"):
            raise TimsahError(
                "ax= holds one panel. Name the one predictor or term to show, or leave ax out."
                if count > 1
                else "A surface needs axes with projection='3d'. Make those, or leave ax out."
            )
        figure = ax.get_figure(root=True)
        assert figure is not None
        return figure, [style(ax)]
    columns = 2 if count == 4 else min(count, across)
    rows = math.ceil(count / columns)
    width, usual = (6.4, 4.4) if count == 1 else (5.2, 4.2) if count == 2 else (4.3, 3.4)
    figure = Figure(figsize=(width * columns, (height or usual) * rows), layout="constrained")
    FigureCanvasAgg(figure)
    each = [
        figure.add_subplot(rows, columns, k + 1, projection="3d" if k == solid else None)
        for k in range(count)
    ]
    return figure, [style(axes) for axes in each]


def colour_of(look: Look, default: Any) -> Any:
    """The user's colour, if there is one."""
    if (colour := look.get("color")) is None:
        return default
    if not matplotlib.colors.is_color_like(colour):
        raise TimsahError(f"color cannot be {shorten(repr(colour))}. Try 'green' or '#009E73'.")
    return colour


def label(axes: Axes, look: Look, colour: Any = BLUE, /, **defaults: str) -> None:
    """Set the user's labels and limits, or else the default labels. `colour` is the line's."""
    settings: dict[str, Any] = {**defaults, **look}
    for key, value in settings.items():
        require_choice("A figure's option", key, list(Look.__annotations__))
        if key == "label" and value is not None:
            legend(axes, [(Line2D([], [], color=colour_of(look, colour), linewidth=2), value)])
        elif key not in ("color", "label"):
            is_own = key in ("xlabel", "ylabel") and key not in look
            value = fitted_names([value], 36)[0] if is_own else value
            axes.set(**{key: value if key.endswith("lim") else plain(value)})


def label_all(axes: Sequence[Axes], look: Look) -> Look:
    """Give a title to the whole of a figure of several panels; returns the rest of the look."""
    rest = look.copy()
    if len(axes) > 1 and "title" in rest:
        axes[0].figure.suptitle(plain(rest.pop("title")))
    return rest


def legend(axes: Axes, entries: Iterable[tuple[Artist, str]], title: str | None = None) -> None:
    """Add these artists to the legend, so that fits that share the axes are all named."""
    named: dict[str, Any] = {}
    if earlier := axes.get_legend():
        texts = (text.get_text() for text in earlier.get_texts())
        named = dict(zip(texts, earlier.legend_handles, strict=True))
    artists, names = zip(*entries, strict=True)
    named |= zip(map(plain, fitted_names(list(map(str, names)), 30)), artists, strict=True)
    heading = (
        plain(fitted_names([title], 30)[0]) if title else earlier and earlier.get_title().get_text()
    )
    style: dict[str, Any] = {"fontsize": "small", "framealpha": 0.7, "edgecolor": "none"}
    axes.legend(list(named.values()), list(named), title=heading or None, **style)


def name_ticks(axes: Axes, names: Sequence[str]) -> None:
    """Name the places 0, 1, 2… along the x axis, on a slant if they would not fit side by side."""
    room = _CHARACTERS_ACROSS // len(names)
    if room >= 10 or max(map(len, names)) <= room:
        axes.set_xticks(range(len(names)), list(map(plain, fitted_names(names, max(room, 8), 3))))
    else:
        shown = list(map(plain, fitted_names(names, 20, 1 + (len(names) < 8))))
        style: dict[str, Any] = (
            {"rotation": 90, "size": "x-small"}
            if len(names) > 14
            else {"rotation": 45, "ha": "right"}
        )
        axes.set_xticks(range(len(names)), shown, **style)


def footnote(axes: Axes, notes: Iterable[str | None]) -> None:
    """Say under the figure how it was made; in the panel's corner if the figure is the user's."""
    if text := plain(" ".join(filter(None, notes)), 1200):
        if isinstance(axes.figure, Figure):
            axes.figure.supxlabel(text, fontsize="small", color=GREY, wrap=True)
        elif (text := textwrap.fill(text, 64)) not in (
            earlier.get_text() for earlier in axes.texts
        ):
            axes.text(0.99, 0.01, text, transform=axes.transAxes, ha="right", size="x-small")


def dots(count: int) -> dict[str, Any]:
    """How to draw this many points so that their density shows."""
    size, alpha = (28, 0.85) if count <= 100 else (14, 0.55) if count <= 1000 else (6, 0.35)
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": count > 1000}


def settle(figure: matplotlib.figure.Figure) -> None:
    """Lay a finished figure out. Saving would draw the whole of it once more in order to do so."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


def save(figure: matplotlib.figure.Figure, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Write a figure in the format that the path's name asks for."""
    kind = format_of(path, FORMATS)
    settle(figure)
    with replacing(path, inputs) as file:
        figure.savefig(file, format=kind, dpi=150)
