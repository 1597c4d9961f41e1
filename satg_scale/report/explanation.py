"""An explanation as lines of text. Ids and class names go through `repr`, which escapes them."""

from typing import Any

_LIKELIEST = 3
_NEIGHBOUR_CLASSES = 10


def describe(explanation: dict[str, Any]) -> list[str]:
    return [*_prediction(explanation), "", *_tokens(explanation), "", *_neighbours(explanation)]


def _prediction(explanation: dict[str, Any]) -> list[str]:
    label, predicted = explanation["label"], explanation["prediction"]
    others = [each for each in explanation["classes"] if each["class"] != predicted]
    others = sorted(others, key=lambda each: -each["probability"])[:_LIKELIEST]
    lines = [
        f"Node {explanation['id']!r} is predicted {predicted!r}, with probability "
        f"{explanation['probability']:.4f}",
        "  others: " + ", ".join(f"{each['class']!r} {each['probability']:.4f}" for each in others),
        "  unlabelled" if label is None else f"  label: {label!r} (split: {explanation['split']})",
    ]
    if threshold := explanation["threshold"]:
        lines.append(f"  {threshold['class']!r} is called from {threshold['probability']:.4f} up")
    return lines


def _tokens(explanation: dict[str, Any]) -> list[str]:
    width = max(len("token"), *(len(each["token"]) for each in explanation["tokens"]))
    return [
        "Each token's readout weight, and the change in that probability when it is blanked:",
        f"  {'token':<{width}}  weight   change",
        *(
            f"  {each['token']:<{width}}  {each['weight']:6.3f}  {each['change']:+z7.4f}"
            for each in explanation["tokens"]
        ),
    ]


def _neighbours(explanation: dict[str, Any]) -> list[str]:
    classes = explanation["neighbours"]
    labelled = sum(each["nodes"] for each in classes)
    lines = [f"Neighbours with a training label: {labelled:,} of {explanation['degree']:,}"]
    for each in classes[:_NEIGHBOUR_CLASSES]:
        ids = [*map(repr, each["ids"]), *["..."] * (each["nodes"] > len(each["ids"]))]
        lines.append(f"  {each['nodes']:,} of class {each['class']!r}: {', '.join(ids)}")
    if rest := classes[_NEIGHBOUR_CLASSES:]:
        lines.append(f"  {sum(each['nodes'] for each in rest):,} of {len(rest):,} other class(es)")
    return lines
