"""The report's plots. A figure's height grows with the number of networks."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

_BLUE = "#1f6fb2"


def case_plot(scores: pd.DataFrame) -> Figure:
    """Every case's Dice, a row for each network."""
    arms = list(scores["arm"].unique())
    figure = Figure((7, 1 + 0.36 * len(arms)), layout="constrained")
    axes = figure.subplots()
    for row, arm in enumerate(arms):
        dice = scores.loc[scores["arm"] == arm].sort_values("case")["dice"]
        # A case has the same offset in every row, so it can be followed from one to the next.
        offsets = np.random.default_rng(0).uniform(-0.25, 0.25, len(dice))
        axes.plot(dice, row + offsets, "o", color=_BLUE, alpha=0.45, markersize=4)
        axes.plot([dice.mean()] * 2, [row - 0.38, row + 0.38], color="black")
    axes.set_yticks(range(len(arms)), arms, parse_math=False)
    axes.set(xlabel="Dice of each test case; the bar is the mean", ylim=(len(arms) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)
    return figure


def learning_curves(runs: pd.DataFrame) -> Figure:
    """Validation Dice by step: a panel for each network, a line for each fold."""
    groups = list(runs.groupby("arm", sort=False))
    columns = min(len(groups), 3)
    rows = -(-len(groups) // columns)
    figure = Figure((7, 0.6 + 1.7 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (arm, own) in zip(panels, groups, strict=False):
        for history in own["history"]:
            epochs = pd.DataFrame(history)
            axes.plot(epochs["step"], epochs["dice"], ".-", color=_BLUE, alpha=0.7)
        axes.set_title(str(arm), fontsize=9, parse_math=False)
        axes.grid(alpha=0.3)
    for unused in panels[len(groups) :]:
        unused.remove()
    figure.supxlabel("Training step", fontsize=10)
    figure.supylabel("Validation Dice", fontsize=10)
    return figure


def cost_plot(runs: pd.DataFrame, scores: pd.DataFrame) -> Figure:
    """Mean Dice against each kind of cost. Points are numbered in the table's order."""
    costs = {
        "parameters": ("Parameters (M)", 1e-6),
        "seconds": ("Training (min)", 1 / 60),
        "seconds_per_image": ("Per image (s)", 1),
    }
    means = runs.groupby("arm", sort=False)[list(costs)].mean()
    dice = scores.groupby("arm")["dice"].mean()[means.index]
    figure = Figure((7, 2.8), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (column, (heading, factor)) in zip(panels, costs.items(), strict=True):
        values = means[column] * factor
        axes.plot(values, dice, "o", color=_BLUE)
        for number, point in enumerate(zip(values, dice, strict=True), start=1):
            axes.annotate(str(number), point, (4, 3), textcoords="offset points", fontsize=8)
        axes.set(xlabel=heading, xscale="log" if values.max() > 20 * values.min() > 0 else "linear")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.margins(0.15)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Mean Dice")
    return figure
