"""The report's plots. Each network has its own row or panel, so that no two labels can meet."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_BLUE = "#1f6fb2"
_COSTS = {
    "parameters": ("Parameters (M)", 1e-6),
    "seconds": ("Training (min)", 1 / 60),
    "seconds_per_image": ("Per image (s)", 1),
}


def difference_plot(tests: pd.DataFrame) -> Figure:
    """Each network's difference from the reference, with its interval and the margin."""
    figure, (axes,) = _rows(tests["arm"].tolist())
    rows, margin = range(len(tests)), tests["margin"].iloc[0]
    axes.axvspan(-margin, margin, color="#e6ebf0")
    axes.axvline(0, color="black", linewidth=0.8)
    axes.hlines(rows, tests["ci_low"], tests["ci_high"], color=_BLUE, linewidth=2)
    axes.plot(tests["difference"], rows, "o", color=_BLUE)
    axes.use_sticky_edges = False
    axes.set_xlabel("Difference in Dice, with its 95% interval")
    return figure


def case_plot(cases: pd.DataFrame) -> Figure:
    """Every case's Dice, a row for each network."""
    arms = list(cases["arm"].unique())
    figure, (axes,) = _rows(arms)
    for row, arm in enumerate(arms):
        dice = cases.loc[cases["arm"] == arm].sort_values("case")["dice"]
        # A case has the same offset in every row, so it can be followed from one to the next.
        offsets = np.random.default_rng(0).uniform(-0.25, 0.25, len(dice))
        axes.plot(dice, row + offsets, "o", color=_BLUE, alpha=0.45, markersize=4)
        axes.plot([dice.mean()] * 2, [row - 0.38, row + 0.38], color="black")
    axes.set_xlabel("Dice of each test case; the bar is the mean")
    return figure


def learning_curves(runs: pd.DataFrame) -> Figure:
    """Validation Dice by step: a panel for each network, a line for each run."""
    groups = list(runs.groupby("arm", sort=False))
    columns = min(len(groups), 3)
    rows = -(-len(groups) // columns)
    figure = Figure((7, 0.6 + 1.7 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (arm, own) in zip(panels, groups, strict=False):
        for history in own["history"]:
            epochs = pd.DataFrame(history)
            axes.plot(epochs["step"], epochs["dice"], ".-", color=_BLUE, alpha=0.7)
        axes.set_title(_wrapped(str(arm)), fontsize=9, parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    for unused in panels[len(groups) :]:
        unused.remove()
    figure.supxlabel("Training step", fontsize=10)
    figure.supylabel("Validation Dice", fontsize=10)
    return figure


def cost_plot(runs: pd.DataFrame, cases: pd.DataFrame) -> Figure:
    """Each network's Dice beside its costs, with the highest Dice at the top."""
    dice = cases.groupby("arm", sort=False)["dice"].mean().sort_values(ascending=False)
    costs = runs.groupby("arm")[list(_COSTS)].mean().loc[dice.index]
    columns = {"Mean Dice": dice} | {
        heading: costs[column] * factor for column, (heading, factor) in _COSTS.items()
    }
    figure, panels = _rows(dice.index.tolist(), len(columns))
    for axes, (heading, values) in zip(panels, columns.items(), strict=True):
        bars = axes.barh(range(len(values)), values, 0.6, color=_BLUE)
        digits = 3 if values is dice or values.max() < 0.1 else 2 if values.max() < 10 else 1
        axes.bar_label(bars, fmt=f"%.{digits}f", padding=2, fontsize=9)
        axes.set(xticks=[], xlim=(0, 1.6 * (values.max() or 1)))
        axes.set_title(heading, fontsize=9, loc="left")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(left=False)
    return figure


def _rows(arms: Sequence[str], columns: int = 1) -> tuple[Figure, list[Axes]]:
    """Panels side by side, with a named row for each arm."""
    names = [_wrapped(arm) for arm in arms]
    lines = max(name.count("\n") for name in names) + 1
    figure = Figure((7, 0.8 + (0.16 + 0.16 * lines) * len(arms)), layout="constrained")
    panels = list(figure.subplots(1, columns, sharey=True, squeeze=False)[0])
    panels[0].set_yticks(range(len(arms)), names, parse_math=False)
    panels[0].set_ylim(len(arms) - 0.5, -0.5)
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.grid(axis="x", alpha=0.3)
    return figure, panels


def _wrapped(name: str) -> str:
    return textwrap.fill(name, 30)
