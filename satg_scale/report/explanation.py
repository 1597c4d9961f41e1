"""An explanation as lines of text. Ids and class names go through `repr`, which escapes them."""

from typing import Any

_LIKELIEST = 3
_NEIGHBOUR_CLASSES = 10


def describe(explanation: dict[str, Any]) -> list[str]:
    parts = _prediction, _reasons, _tokens, _neighbours
    return [line for part in parts for line in ["", *part(explanation)]][1:]


def _prediction(explanation: dict[str, Any]) -> list[str]:
    label, predicted = explanation["label"], explanation["prediction"]
    node = f"Node {explanation['id']!r}" + (
        f" at {explanation['time']}" if "time" in explanation else ""
    )
    known = (
        "  unlabelled" if label is None else f"  label: {label!r} (split: {explanation['split']})"
    )
    if "new" in explanation:
        known = "  new to the model" if explanation["new"] else "  known to the model"
    if explanation["task"] == "regress":
        interval = f"{explanation['lower']:.6g} to {explanation['upper']:.6g}"
        return [f"{node} is predicted {predicted:.6g}; with 90% confidence, {interval}", known]
    several = explanation["task"] == "multilabel"
    others = [each for each in explanation["classes"] if several or each["class"] != predicted]
    others = sorted(others, key=lambda each: -each["probability"])[:_LIKELIEST]
    lines = [
        f"{node} is predicted {predicted!r}"
        + f", with probability {explanation['probability']:.4f}" * (not several),
        f"  {'likeliest' if several else 'others'}: "
        + ", ".join(f"{each['class']!r} {each['probability']:.4f}" for each in others),
        known,
    ]
    if threshold := explanation.get("threshold"):
        lines.append(f"  {threshold['class']!r} is called from {threshold['probability']:.4f} up")
    return lines


def _reasons(explanation: dict[str, Any]) -> list[str]:
    texts = [(each["strength"], each["reason"]) for each in explanation["reasons"]]
    return [
        "The strongest reasons, against a typical training node:",
        *(
            f"  {strength:6.2f}  {text if text.isprintable() else repr(text)}"
            for strength, text in texts
        ),
    ]


def _tokens(explanation: dict[str, Any]) -> list[str]:
    width = max(len("token"), *(len(each["token"]) for each in explanation["tokens"]))
    what = {"regress": "the prediction", "multilabel": "the highest probability"}
    followed = what.get(explanation["task"], "that probability")
    return [
        f"Each token's weight, and the change in {followed} when it is blanked:",
        f"  {'token':<{width}}  weight   change",
        *(
            f"  {each['token']:<{width}}  {each['weight']:6.3f}  {each['change']:+z7.4f}"
            for each in explanation["tokens"]
        ),
    ]


def _neighbours(explanation: dict[str, Any]) -> list[str]:
    classes = explanation["neighbours"]
    if explanation["task"] != "classify":
        return [f"Neighbours: {explanation['degree']:,}"]
    labelled = sum(each["nodes"] for each in classes)
    lines = [f"Neighbours with a training label: {labelled:,} of {explanation['degree']:,}"]
    for each in classes[:_NEIGHBOUR_CLASSES]:
        ids = [*map(repr, each["ids"]), *["..."] * (each["nodes"] > len(each["ids"]))]
        lines.append(f"  {each['nodes']:,} of class {each['class']!r}: {', '.join(ids)}")
    if rest := classes[_NEIGHBOUR_CLASSES:]:
        lines.append(f"  {sum(each['nodes'] for each in rest):,} of {len(rest):,} other class(es)")
    return lines
