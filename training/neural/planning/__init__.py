"""Plans a fine-tuning run from the model's config alone: its memory, disk, steps and batch size."""

from .launch import GIB, Launch
from .memory import GpuMemory
from .plan import Plan, batch_plan, plan_training
from .shapes import PAPER_MODELS, paper_config

__all__ = ["GIB", "PAPER_MODELS", "GpuMemory", "Launch", "Plan", "batch_plan", "paper_config", "plan_training"]
