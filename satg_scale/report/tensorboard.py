"""A run's learning curves and final metrics, as a file of TensorBoard events."""

from pathlib import Path
from tempfile import TemporaryDirectory

from satg_scale.report.text import Record


def event_file(metrics: Record) -> bytes:
    """A step is an epoch. The final metrics stand at the epoch that was kept."""
    from tensorboardX import SummaryWriter  # Only the end of a run needs it.

    training = metrics["training"]
    tags = {"train_loss": "train/loss", "valid_loss": "valid/loss"}
    if "selection" in metrics:
        tags["valid_score"] = f"valid/{metrics['selection']['metric']}"
    parts = {f"final/{split}_": metrics[split] for split in ("valid", "test") if split in metrics}
    with TemporaryDirectory() as folder:
        with SummaryWriter(folder) as writer:
            for epoch, entry in enumerate(training.get("history", ()), 1):
                for key in tags.keys() & entry.keys():
                    writer.add_scalar(tags[key], entry[key], epoch)
            for prefix, part in (parts or {"final/": metrics}).items():
                for name in part.get("intervals", ()):
                    writer.add_scalar(prefix + name, part[name], training.get("best_epoch", 0))
        (path,) = Path(folder).iterdir()
        return path.read_bytes()
