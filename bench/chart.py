"""The results as a picture."""

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from tables import name_of, times

BAR_HEIGHT = 0.42


def draw_bars(axes, places, against, **style):
    """One bar for each row and peer in `against`, from 1 to its ratio."""
    ratios = [row.ratio(peer) for row, peer in against]
    axes.barh(places, np.subtract(ratios, 1), BAR_HEIGHT, left=1, **style)
    for place, ratio, (_, peer) in zip(places, ratios, against, strict=True):
        axes.text(max(ratio, 1) * 1.08, place, f"{times(ratio)} {name_of(peer)}", va="center", fontsize=8)
    return ratios


def draw_chart(rows, tasks, path):
    """Draws the ratios to the usual and the best peer, for the rows that `tasks` describes."""
    shown, places = [rows[name] for name in tasks], np.arange(len(tasks))
    layout = ConstrainedLayoutEngine(w_pad=0.3)  # Room for a viewer's wider font.
    figure = Figure(figsize=(10, 1.2 + 0.42 * len(shown)), layout=layout)
    axes = figure.subplots()
    usual, best = [(row, row.workload.usual) for row in shown], [(row, row.best_peer) for row in shown]
    highest = max(draw_bars(axes, places - BAR_HEIGHT / 2, usual, color="#9dbfe0", label="The usual peer"))
    lowest = min(draw_bars(axes, places + BAR_HEIGHT / 2, best, color="#1f5a96", label="The best peer"))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(min(lowest, 1) / 1.5, max(highest, 10) * 12), ylim=(len(shown) - 0.4, -0.6))
    axes.set_yticks(places, tasks.values(), fontsize=9)
    axes.set_xlabel("The peer's time over t7fast's (log scale)")
    axes.xaxis.set_major_formatter(lambda value, _: times(value, 1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "t7fast"}):
        figure.savefig(path, metadata={"Date": None})
