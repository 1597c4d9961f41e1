"""The report's charts, each as an SVG element whose words are text."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from satg_scale.report.summary import METRIC_NAMES

MODEL, BASELINE, TRAINING, INK, FAINT = "#2458c5", "#d9822b", "#8792a5", "#3d4657", "#e6e9ef"
FEW_CLASSES = 12  # up to so many, a cell of the confusion matrix has room for its count
_NAME_LENGTH = 18
_BY_DEGREE = {"classify": "accuracy", "regress": "mean absolute error", "multilabel": "mean F1"}
Diagnostics = dict[str, Any]
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "satg",  # so that one run gives one page
    "text.parse_math": False,  # a class may be called $x$
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.edgecolor": TRAINING,
    "grid.color": FAINT,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
}


def draw(metrics: dict[str, Any], diagnostics: Diagnostics | None) -> dict[str, str]:
    """By name, every chart that this run has the figures for."""
    training, metric = metrics["training"], METRIC_NAMES[metrics["selection"]["metric"]]
    with _styled():
        losses = {"train_loss": ("training", TRAINING), "valid_loss": ("validation", MODEL)}
        charts = {"loss": _learning(training, "loss", losses)}
        if metrics["valid"]["nodes"]:
            charts["score"] = _learning(training, metric, {"valid_score": ("validation", MODEL)})
        if diagnostics is not None:
            charts["degree"] = _by_degree(diagnostics, _BY_DEGREE[metrics["task"]])
        if diagnostics and "fit" in diagnostics:
            charts["fit"] = _fit(*diagnostics["fit"])
        if diagnostics and "confusion" in diagnostics:
            classes = metrics[diagnostics["split"]]["classes"]
            positive = metrics["selection"].get("positive_class")
            charts["confusion"] = _confusion(diagnostics, [each["class"] for each in classes])
            charts["calibration"] = _calibration(diagnostics)
            if diagnostics["curve"] is not None:
                chosen = next(each for each in classes if each["class"] == positive)
                charts["curve"] = _precision_recall(diagnostics, chosen)
        return {name: _svg(axes) for name, axes in charts.items()}


def _learning(training: dict[str, Any], title: str, lines: dict[str, tuple[str, str]]) -> Axes:
    axes, history, best = _axes("epoch", title, 2.5), training["history"], training["best_epoch"]
    for key, (label, colour) in lines.items():
        if key in history[0]:
            values = [epoch[key] for epoch in history]
            epochs = np.arange(len(values)) + 1
            axes.plot(epochs, values, "o-", color=colour, label=label, markevery=[best - 1])
    axes.axvline(best, color=INK, linewidth=0.8, linestyle=":", label="kept")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    return _with_legend(axes)


def _confusion(diagnostics: Diagnostics, classes: list[Any]) -> Axes:
    shown, matrix = diagnostics["confusion"]
    names = [_short(classes[code]) for code in shown]
    names += ["(the rest)"] * (len(matrix) - len(names))
    few = len(matrix) <= FEW_CLASSES
    side, longest = 2.5 if few else 7.5, max(map(len, names))
    margin = 0.45 + 0.07 * longest
    slanted = 0.075 * longest > side / len(names)
    below = 0.4 + 0.05 * longest if slanted else 0.5
    width, height = max(4.8, side + margin + 0.2), side + below + 0.05
    left = max(margin, (width - side) / 2) / width
    axes = Figure((width, height)).add_axes((left, below / height, side / width, side / height))

    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    colours = LinearSegmentedColormap.from_list("shares", ["#f5f7fb", MODEL])
    axes.imshow(np.sqrt(shares), colours, vmin=0, vmax=1, interpolation="none")
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), names, size=8, **(slant if slanted else {}))
    axes.set_yticks(range(len(names)), names, size=8)
    axes.set(xlabel="prediction", ylabel="label", frame_on=False)
    axes.grid(False)
    size = min(9, 260 / len(matrix) / len(f"{matrix.max():,}"))
    for row, column in np.argwhere(matrix) if few else ():
        colour = "white" if shares[row, column] > 0.4 else INK
        count = f"{matrix[row, column]:,}"
        axes.text(column, row, count, size=size, color=colour, ha="center", va="center")
    return axes


def _calibration(diagnostics: Diagnostics) -> Axes:
    axes = _axes("stated probability", "share that came true")
    place, nodes, share = diagnostics["calibration"]
    axes.plot([0, 1], [0, 1], color=TRAINING, linewidth=0.8, linestyle="--", label="ideal")
    axes.plot(place, share, color=MODEL, linewidth=1, label="model")
    axes.scatter(place, share, 6 + 140 * nodes / nodes.max(), MODEL, clip_on=False, zorder=3)
    across = np.clip(1.2 * place.max(), 0.01, 1)
    axes.set(xlim=(0, across), ylim=(0, max(across, share.max())))
    return _with_legend(axes)


def _fit(truth: np.ndarray, predicted: np.ndarray, covered: np.ndarray, knee: float | None) -> Axes:
    axes, ends = _axes("prediction", "label"), [predicted.min(), predicted.max()]
    axes.plot(ends, ends, color=TRAINING, linewidth=0.8, linestyle="--", label="ideal")
    for shown, label, colour in (
        (covered, "in its interval", MODEL),
        (~covered, "outside", BASELINE),
    ):
        axes.scatter(
            predicted[shown], truth[shown], 7, colour, alpha=0.6, linewidths=0, label=label
        )
    for axis, scale in (
        ((axes.xaxis, axes.set_xscale), (axes.yaxis, axes.set_yscale)) if knee else ()
    ):
        scale("symlog", linthresh=10 ** np.floor(np.log10(knee or 1)))
        axis.set_major_formatter("{x:g}")
    return _with_legend(axes)


def _by_degree(diagnostics: Diagnostics, title: str) -> Axes:
    axes, (bins, nodes, _) = _axes("degree", title), diagnostics["by_degree"]
    bars = 0.5 * nodes / nodes.max()
    axes.bar(bins, bars, color=FAINT, transform=axes.get_xaxis_transform(), label="nodes")
    for each, label, colour in _compared(diagnostics):
        share, on_top = each["by_degree"][2], 3 + (each is diagnostics)
        axes.plot(bins, share, "o-", color=colour, label=label, clip_on=False, zorder=on_top)
    ticks = np.arange(bins[0], bins[-1] + 1)[:: (bins[-1] - bins[0]) // 9 + 1]
    names = [f"{2 ** (k - 11)}K" if k > 10 else str(2**k // 2) for k in ticks.tolist()]
    axes.set_xticks(ticks, [name + "+" * (name not in "01") for name in names])
    low, high = axes.get_ylim()
    axes.set_ylim(max(low - 0.02, 0), high if "error" in title else min(high, 1))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return _with_legend(axes)


def _precision_recall(diagnostics: Diagnostics, positive: dict[str, Any]) -> Axes:
    axes = _axes("recall", "precision")
    for each, label, colour in _compared(diagnostics):
        recall, precision = each["curve"]
        steps = np.r_[0, recall], np.r_[precision[0], precision]
        axes.step(*steps, color=colour, label=label, clip_on=False)
    if positive["predicted"]:
        point = positive["recall"], positive["precision"]
        axes.plot(*point, "o", color=INK, markersize=7, label="threshold", clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return _with_legend(axes)


def _compared(diagnostics: Diagnostics) -> list[tuple[Diagnostics, str, str]]:
    both = (diagnostics, "model", MODEL), (diagnostics.get("baseline"), "baseline", BASELINE)
    return [(each, label, colour) for each, label, colour in both if each is not None]


def _short(name: Any) -> str:
    text = str(name) if str(name).isprintable() else repr(name)
    half = _NAME_LENGTH // 2
    return text if len(text) <= _NAME_LENGTH else f"{text[:half]}…{text[1 - half :]}"


def _axes(across: str, up: str, height: float = 3.05) -> Axes:
    """Margins are fixed, as a layout engine would draw every chart twice."""
    box = 0.14, 0.45 / height, 0.83, 1 - 0.75 / height
    return Figure((4.8, height)).add_axes(box, xlabel=across, ylabel=up)


def _with_legend(axes: Axes) -> Axes:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1.02), ncols=3, borderaxespad=0)
    return axes


@contextmanager
def _styled() -> Iterator[None]:
    """Whatever the user's matplotlibrc says. The browser sets the text, in fonts of its own."""
    with matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _svg(axes: Axes) -> str:
    figure, buffer = axes.get_figure(), io.StringIO()
    assert isinstance(figure, Figure)
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(buffer, format="svg", metadata=unsigned)
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]
