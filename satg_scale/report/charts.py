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

from satg_scale.report.text import Record, metric_name, printable

FEW_CLASSES = 12  # Up to this many, a cell of the confusion matrix has room for its count.

_MODEL = "#2458c5"
_BASELINE = "#d9822b"
_GREY = "#8792a5"
_INK = "#3d4657"
_FAINT = "#e6e9ef"
_WIDTH = 4.8  # All lengths are in inches.
_NAME_LENGTH = 18
_BY_DEGREE = {"classify": "accuracy", "regress": "mean absolute error", "multilabel": "mean F1"}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "satg",  # With a fixed salt, one run always gives the same page.
    "text.parse_math": False,  # A class may be called $x$.
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titley": 1,  # There are no titles, and finding a place for one lays the axes out again.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.edgecolor": _GREY,
    "grid.color": _FAINT,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
}


def draw(metrics: Record, diagnostics: Record | None) -> dict[str, str]:
    """Return every chart that this run has the numbers for, by name."""
    training = metrics["training"]
    with _styled():
        losses = {"train_loss": ("training", _GREY), "valid_loss": ("validation", _MODEL)}
        charts = {"loss": _learning_curves(training, "loss", losses)}
        if metrics["valid"]["nodes"]:
            title = metric_name(metrics["selection"]["metric"])
            scores = {"valid_score": ("validation", _MODEL)}
            charts["score"] = _learning_curves(training, title, scores)
        if diagnostics:
            charts |= _diagnostic_charts(metrics, diagnostics)
        return {name: _svg(axes) for name, axes in charts.items()}


def _diagnostic_charts(metrics: Record, diagnostics: Record) -> dict[str, Axes]:
    charts = {"degree": _by_degree(diagnostics, _BY_DEGREE[metrics["task"]])}
    if "fit" in diagnostics:
        charts["fit"] = _labels_against_predictions(*diagnostics["fit"])
    if "confusion" in diagnostics:
        classes = metrics[diagnostics["split"]]["classes"]
        charts["confusion"] = _confusion(diagnostics, [each["class"] for each in classes])
        charts["calibration"] = _calibration(diagnostics)
        if diagnostics["curve"] is not None:
            name = metrics["selection"]["positive_class"]
            positive = next(each for each in classes if each["class"] == name)
            charts["curve"] = _precision_recall(diagnostics, positive)
    return charts


def _learning_curves(training: Record, title: str, curves: dict[str, tuple[str, str]]) -> Axes:
    """`curves` gives a label and a colour for each key of the history that is to be drawn."""
    axes = _new_axes("epoch", title, height=2.5)
    history = training["history"]
    best = training["best_epoch"]
    epochs = np.arange(len(history)) + 1
    for key, (label, colour) in curves.items():
        if key in history[0]:
            values = [epoch[key] for epoch in history]
            axes.plot(epochs, values, "o-", color=colour, label=label, markevery=[best - 1])
    axes.axvline(best, color=_INK, linewidth=0.8, linestyle=":", label="kept")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    return _with_legend(axes)


def _confusion(diagnostics: Record, classes: list[Any]) -> Axes:
    codes, matrix = diagnostics["confusion"]
    names = [_shortened(classes[code]) for code in codes]
    if len(matrix) > len(names):
        names.append("(the rest)")
    axes = _matrix_axes(names)
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    colours = LinearSegmentedColormap.from_list("shares", ["#f5f7fb", _MODEL])
    axes.imshow(np.sqrt(shares), colours, vmin=0, vmax=1, interpolation="none")
    if len(matrix) <= FEW_CLASSES:
        size = min(9, 260 / len(matrix) / len(f"{matrix.max():,}"))
        for row, column in np.argwhere(matrix):
            colour = "white" if shares[row, column] > 0.4 else _INK
            count = f"{matrix[row, column]:,}"
            axes.text(column, row, count, size=size, color=colour, ha="center", va="center")
    return axes


def _matrix_axes(names: list[str]) -> Axes:
    """Return square axes with room for these names along both sides."""
    side = 2.5 if len(names) <= FEW_CLASSES else 7.5
    longest = max(map(len, names))
    slanted = 0.075 * longest > side / len(names)
    left = 0.45 + 0.07 * longest
    bottom = 0.4 + 0.05 * longest if slanted else 0.5
    width = max(_WIDTH, side + left + 0.2)
    height = side + bottom + 0.05
    left = max(left, (width - side) / 2)
    box = left / width, bottom / height, side / width, side / height
    axes = Figure((width, height)).add_axes(box, xlabel="prediction", ylabel="label")

    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), names, size=8, **(slant if slanted else {}))
    axes.set_yticks(range(len(names)), names, size=8)
    axes.set_frame_on(False)
    axes.grid(False)
    return axes


def _calibration(diagnostics: Record) -> Axes:
    axes = _new_axes("stated probability", "share that came true")
    stated, nodes, observed = diagnostics["calibration"]
    axes.plot([0, 1], [0, 1], color=_GREY, linewidth=0.8, linestyle="--", label="ideal")
    axes.plot(stated, observed, color=_MODEL, linewidth=1, label="model")
    axes.scatter(stated, observed, 6 + 140 * nodes / nodes.max(), _MODEL, clip_on=False, zorder=3)
    right = np.clip(1.2 * stated.max(), 0.01, 1)
    axes.set(xlim=(0, right), ylim=(0, max(right, observed.max())))
    return _with_legend(axes)


def _labels_against_predictions(
    labels: np.ndarray, predicted: np.ndarray, covered: np.ndarray, knee: float | None
) -> Axes:
    """Both axes turn logarithmic at about `knee`, if there is one."""
    axes = _new_axes("prediction", "label")
    ends = [predicted.min(), predicted.max()]
    axes.plot(ends, ends, color=_GREY, linewidth=0.8, linestyle="--", label="ideal")
    groups = (covered, "in its interval", _MODEL), (~covered, "outside", _BASELINE)
    for mask, label, colour in groups:
        axes.scatter(predicted[mask], labels[mask], 7, colour, alpha=0.6, linewidths=0, label=label)
    if knee:
        linear_range = 10 ** np.floor(np.log10(knee))
        axes.set_xscale("symlog", linthresh=linear_range)
        axes.set_yscale("symlog", linthresh=linear_range)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_formatter("{x:g}")
    return _with_legend(axes)


def _by_degree(diagnostics: Record, title: str) -> Axes:
    axes = _new_axes("degree", title)
    bins, nodes, _ = diagnostics["by_degree"]
    heights = 0.5 * nodes / nodes.max()
    axes.bar(bins, heights, color=_FAINT, transform=axes.get_xaxis_transform(), label="nodes")
    for each, label, colour in _model_and_baseline(diagnostics):
        values = each["by_degree"][2]
        layer = 4 if label == "model" else 3
        axes.plot(bins, values, "o-", color=colour, label=label, clip_on=False, zorder=layer)
    ticks = range(bins[0], bins[-1] + 1, (bins[-1] - bins[0]) // 9 + 1)
    axes.set_xticks(ticks, [_degree_bin_name(tick) for tick in ticks])
    low, high = axes.get_ylim()
    axes.set_ylim(max(low - 0.02, 0), high if "error" in title else min(high, 1))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return _with_legend(axes)


def _degree_bin_name(number: int) -> str:
    """Name a bin by its lowest degree. From bin 1 on, each starts at twice the one before."""
    lowest = 2**number // 2
    if lowest <= 1:
        return str(lowest)
    return f"{lowest // 1024}K+" if lowest >= 1024 else f"{lowest}+"


def _precision_recall(diagnostics: Record, positive: Record) -> Axes:
    axes = _new_axes("recall", "precision")
    for each, label, colour in _model_and_baseline(diagnostics):
        recall, precision = each["curve"]
        steps = np.r_[0, recall], np.r_[precision[0], precision]
        axes.step(*steps, color=colour, label=label, clip_on=False)
    if positive["predicted"]:
        point = positive["recall"], positive["precision"]
        axes.plot(*point, "o", color=_INK, markersize=7, label="threshold", clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return _with_legend(axes)


def _model_and_baseline(diagnostics: Record) -> Iterator[tuple[Record, str, str]]:
    yield diagnostics, "model", _MODEL
    if diagnostics.get("baseline") is not None:
        yield diagnostics["baseline"], "baseline", _BASELINE


def _shortened(name: Any) -> str:
    text = printable(str(name))
    half = _NAME_LENGTH // 2
    return text if len(text) <= _NAME_LENGTH else f"{text[:half]}…{text[1 - half :]}"


def _new_axes(xlabel: str, ylabel: str, height: float = 3.05) -> Axes:
    """Return axes with fixed margins, as a layout engine would draw every chart twice."""
    box = 0.14, 0.45 / height, 0.83, 1 - 0.75 / height
    return Figure((_WIDTH, height)).add_axes(box, xlabel=xlabel, ylabel=ylabel)


def _with_legend(axes: Axes) -> Axes:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1.02), ncols=3, borderaxespad=0)
    return axes


@contextmanager
def _styled() -> Iterator[None]:
    """Override the user's matplotlibrc. Missing glyphs are harmless, as a browser sets the text."""
    with matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _svg(axes: Axes) -> str:
    figure = axes.get_figure()
    assert isinstance(figure, Figure)
    buffer = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(buffer, format="svg", metadata=no_metadata)
    document = buffer.getvalue()
    return document[document.index("<svg") :]
