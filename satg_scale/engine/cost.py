"""What a stage is projected to take."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Cost:
    """All sizes are bytes."""

    stage: str = ""
    seconds: float
    least: int  # a machine's working memory, below which it cannot run
    most: int  # what it takes of that memory
    held: int = 0  # on one machine, by the processes that train
    kept: int = 0  # on disk at the end
    scratch: int = 0  # on disk meanwhile
    read: int = 0
    edges: int = 0  # of those read, which a machine can take from its own copy
    files: int = 0
    fix: str = ""  # the option that lowers `least`

    def times(self, runs: int) -> "Cost":
        summed = ("seconds", "kept", "read", "edges", "files")
        return replace(self, **{name: runs * getattr(self, name) for name in summed})

    def then(self, other: "Cost") -> "Cost":
        """This step, and another after it that may still need its scratch."""
        summed = ("seconds", "kept", "scratch", "read", "edges", "files")
        sums = {name: getattr(self, name) + getattr(other, name) for name in summed}
        return replace(
            self, least=max(self.least, other.least), most=max(self.most, other.most), **sums
        )

    def after(self, other: "Cost") -> "Cost":
        """This stage and another like it, each of which clears its own scratch."""
        return replace(self.then(other), scratch=max(self.scratch, other.scratch))
