"""The estimated time, memory and storage of a stage."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Cost:
    """A cost estimate, in which all sizes are bytes.

    Attributes:
        min_memory: The working memory of a machine below which the stage cannot run.
        memory: The working memory that it takes on a machine, under the given budget.
        training_memory: The memory that the training processes take on one machine.
        driver_memory: The memory that the driver holds meanwhile, outside the budget.
        kept: The disk space that stays in use once the stage is complete.
        scratch: The further disk space that it needs until then.
        read: The bytes that it reads.
        edges: The part of `read` that a machine can take from its own copy of the edges.
        files: The number of files that it writes.
        advice: Advice on the option that lowers its minimum of memory.
    """

    stage: str = ""
    seconds: float
    min_memory: int
    memory: int
    training_memory: int = 0
    driver_memory: int = 0
    kept: int = 0
    scratch: int = 0
    read: int = 0
    edges: int = 0
    files: int = 0
    advice: str = ""

    def times(self, runs: int) -> "Cost":
        """Return the cost of several runs of this stage, one after another."""
        summed = ("seconds", "kept", "read", "edges", "files")
        return replace(self, **{name: runs * getattr(self, name) for name in summed})

    def then(self, other: "Cost") -> "Cost":
        """Add a further step of the same stage, which may still need this step's scratch space."""
        summed = ("seconds", "kept", "scratch", "read", "edges", "files")
        sums = {name: getattr(self, name) + getattr(other, name) for name in summed}
        return replace(
            self,
            min_memory=max(self.min_memory, other.min_memory),
            memory=max(self.memory, other.memory),
            **sums,
        )

    def after(self, other: "Cost") -> "Cost":
        """Add a separate stage, which starts after this one has cleared its scratch space."""
        return replace(self.then(other), scratch=max(self.scratch, other.scratch))
