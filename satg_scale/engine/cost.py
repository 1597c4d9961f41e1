"""What a stage is projected to take."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Cost:
    """All sizes are bytes."""

    stage: str = ""
    seconds: float
    least: int  # a task's memory, below which it cannot run
    most: int  # and beyond which it has no use for more
    held: int = 0  # on one machine, by processes that are not tasks
    kept: int = 0  # on disk at the end
    scratch: int = 0  # on disk meanwhile
    read: int = 0
    files: int = 0
    fix: str = ""  # the option that lowers `least`

    def times(self, runs: int) -> "Cost":
        summed = ("seconds", "kept", "read", "files")
        return replace(self, **{name: runs * getattr(self, name) for name in summed})
