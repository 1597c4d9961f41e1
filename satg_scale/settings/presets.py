"""Named recipes: what each changes from the defaults."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "scale_features": False,
        "shells": "exact",
        "walk_hops": 0,
        "history_hops": 0,
        "label_walk_hops": 0,
        "plain_sums": True,
        "width": 128,
        "classifier_layers": 2,
        "input_dropout": 0.0,
        "token_dropout": 0.0,
        "label_smoothing": 0.0,
        "weight_averaging": False,
        "epochs": 60,
        "patience": 30,
    },
    "fast": {"baselines": False},  # The rest of it follows from the data.
    "best": {"members": 3, "label_walk_hops": 4, "blend_trees": True},
}
