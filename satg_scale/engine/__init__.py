"""Run stages of work, in shards, in this process or on Ray. No other package imports Ray."""

from satg_scale.engine.base import Bar, Budget, Engine, Progress, Shard
from satg_scale.engine.cost import Cost
from satg_scale.engine.local import LocalEngine
from satg_scale.engine.shuffle import Shuffle
from satg_scale.engine.slices import MemoryModel, Slicing, fill_by_slices
from satg_scale.engine.stage import SCRATCH, ChunkWriter, Stage, run_chunks
from satg_scale.engine.threads import in_order, in_threads, load_once, prefetched
from satg_scale.engine.workspace import Workspace
