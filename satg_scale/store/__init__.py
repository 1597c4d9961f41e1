"""Storage on a disk or in an object store: Zarr arrays, checksums, manifests and the lease."""

from satg_scale.store.folder import Checksums, Folder
from satg_scale.store.manifest import Manifest, open_stage
from satg_scale.store.output import read_index
from satg_scale.store.table import Table, chunk_rows_for
