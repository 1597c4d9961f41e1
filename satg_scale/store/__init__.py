"""What lies on disk: Zarr arrays, checksums, sealed records, the lease and the stored formats."""

from satg_scale.store.folder import Checksums, Folder
from satg_scale.store.manifest import Manifest, stored
from satg_scale.store.output import read_index
from satg_scale.store.table import Table, chunk_rows_for
