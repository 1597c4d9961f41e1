"""The settings of the tokens, of training and of what a command runs on."""

from dataclasses import dataclass
from typing import Literal

from satg_scale.settings.fields import parse_size, setting

NARROW = 64  # This is the least width that a model gets by default.
FEW_COLUMNS = 64  # More columns than this are read as one vector, not as quantities.
MOST_NUMERIC = 384  # At most so many values of a row are read as quantities.
PUBLIC = "public"  # As a split, this is the one that came with the data.
_RATE = (0, 0.99)
_SEED = (0, 2**31)


@dataclass(frozen=True, kw_only=True)
class TokenSettings:
    """What the stored tokens depend on."""

    hops: int = setting(3, (0, 32), "K, the number of shells")
    shells: Literal["auto", "exact", "sketch"] = setting("auto", flag="how to get shells past 1")
    sketch_size: int = setting(64, (8, 4096), "slots in a sketch")
    walk_hops: int = setting(2, (0, 32), "walk tokens to add beside the shells")
    pe_dim: int = setting(32, (0, 1024), "columns of a position encoding; 0 is off")
    pe_hops: int = setting(2, (1, 8), "r, how far away an encoding's positives lie")
    pe_rounds: int = setting(12, (0, 1000))
    pe_temperature: float = setting(0.2, (0.02, 10))
    scale_features: bool = True
    token_seed: int = setting(0, _SEED)
    directed: bool = setting(False, flag="keep each edge's direction")
    history_hops: int = setting(2, (0, 2), "how far the history tokens look; 0 is off")
    snapshots: int = setting(24, (0, 1000))  # For shells, times are rounded down to so many.


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """The split, the label tokens, the model and its training."""

    task: str = setting(
        "auto", flag="classify, regress, multilabel, link or cluster (default: by the labels)"
    )
    head: Literal["transformer", "trees"] = setting(
        "transformer", flag="what learns from the tokens"
    )
    split: str | None = setting(
        None, flag="fractions such as 0.6,0.2,0.2; time:T1,T2; public; or a file"
    )
    score: str = setting("all", flag="the nodes to score: all, labelled, or a file of ids")
    pairs: str | None = setting(None, flag="for links: a table of pairs to score")
    top: int | None = setting(None, (1, 1000), "for links: recommend N new targets for each node")
    link_type: str | None = setting(None, flag="for links: the edge table or type to predict")
    clusters: int | None = setting(None, (2, 1000), "for --task cluster: how many")
    seed: int = setting(0, _SEED, "of the split and the weights")
    repeats: int = setting(1, (1, 1000), "train this many seeds, and report mean and spread")
    epochs: int | None = setting(None, (1, 10**6), "at most (default: fewer on larger graphs)")
    metric: Literal[
        "auto",
        "accuracy",
        "macro_f1",
        "roc_auc",
        "average_precision",
        "micro_f1",
        "mae",
        "rmse",
        "r2",
        "mrr",
    ] = setting("auto", flag="what validation selects on")
    positive_class: str | None = setting(
        None, flag="of two classes (default: 1, true or yes, else the rarer)"
    )
    class_weights: bool = setting(False, flag="weigh rare classes up")
    global_token: bool = setting(True, flag="feed the token for everything beyond K hops")
    embeddings: bool = setting(False, flag="add each node's embedding to the predictions")
    reasons: int = setting(0, (0, 100), "add each node's N strongest reasons to the predictions")
    search: bool = setting(False, flag="let short trials on validation choose some settings")
    refit: bool = setting(False, flag="after the evaluation, train the saved model on every label")
    baselines: bool = setting(True, flag="fit simpler models for the report to compare with")
    plain_sums: bool = False
    length_token: bool = False
    prune_tokens: bool = False
    label_shells: bool = False
    label_walk_hops: int = setting(2, (0, 32), "walk tokens of the training labels")
    label_rounds: int = setting(
        0, (0, 16), "rounds of pooling small models' estimates of the class"
    )
    label_diffusion_hops: int = setting(0, (0, 64), "how far the training labels diffuse; 0 is off")
    diffusion_hops: int = setting(0, (0, 64), "how far the features diffuse; 0 is off")
    smoothing_hops: int = setting(0, (0, 64), "how far the scores are smoothed, if that helps")
    self_training: int = setting(
        0, (0, 16), "rounds of training on confident nodes, while it helps"
    )
    label_folds: int = setting(4, (2, 32))
    width: int | None = setting(None, (8, 8192))
    layers: int = setting(1, (1, 48))
    heads: int = setting(8, (1, 128))
    classifier_layers: int = setting(1, (1, 8))
    panel: bool | None = None
    panel_width: int = setting(256, (16, 8192))
    blend_trees: bool = False
    blend_baselines: bool = False
    members: int = setting(1, (1, 32))
    dropout: float = setting(0.1, _RATE)
    input_dropout: float = setting(0.25, _RATE)
    token_dropout: float = setting(0.2, _RATE)
    label_smoothing: float = setting(0.1, _RATE)
    learning_rate: float = setting(2e-3, (1e-8, 1))
    weight_decay: float = setting(0.05, (0, 10))
    weight_averaging: bool = True
    batch_size: int | None = setting(None, (1, 2**20))
    patience: int = setting(10, (1, 10**6))
    precision: Literal["auto", "float32"] = "auto"

    @property
    def custom_split(self) -> str | None:
        """The setting `split`, unless the data's own split is wanted."""
        return None if self.split == PUBLIC else self.split


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a command runs on. None of it changes the tokens or invalidates stored work."""

    engine: Literal["auto", "local", "ray"] = setting("auto", flag="this process, or Ray")
    workers: int | None = setting(None, (1, 10**5), "processes at a time (default: what fits)")
    memory: str | None = setting(None, flag="working memory a machine, such as 2GiB")
    device: Literal["auto", "cpu", "cuda"] = setting("auto", flag="where the model runs")
    backend: Literal["auto", "numba", "cuda", "torch-sparse"] = setting(
        "auto", flag="what runs the hops"
    )
    verbose: bool = setting(False, flag="show Ray's own output")
    checkpoint_seconds: float = setting(30.0, (0, 10**6))

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else parse_size(self.memory)
