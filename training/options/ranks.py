"""The processes that a launcher started. Reading them needs no PyTorch."""

import os
from dataclasses import dataclass

RANKS_LOCK = ".ranks.lock"  # in a run's folder; the ranks of one launch take turns at it


@dataclass(frozen=True)
class Ranks:
    """This process's number and the number of processes: over all nodes, and on its own node."""

    rank: int = 0
    world: int = 1
    local_rank: int = 0
    local_world: int = 1

    @classmethod
    def of_environment(cls) -> "Ranks":
        """Reads the variables that torchrun and Accelerate set. Without them there is one process."""
        return cls(
            rank=int(os.environ.get("RANK", 0)),
            world=int(os.environ.get("WORLD_SIZE", 1)),
            local_rank=int(os.environ.get("LOCAL_RANK", 0)),
            local_world=int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
        )
