import pickle
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from satg_scale.data.base import Schema
from satg_scale.data.readers import archive, arrays, gzip_csv, npz
from satg_scale.data.readers.tables.source import TableSource
from satg_scale.data.readers.tables.specs import TableSpecs
from satg_scale.settings import Settings, TableOptions


@pytest.fixture
def read(tmp_path):
    """Read tables to the end. Bytes, and text with a line break, are first saved as files."""
    serial = count()

    def place(folder, role, table):
        if isinstance(table, str) and "\n" in table:
            table = table.encode()
        if not isinstance(table, bytes):
            return table
        (folder / f"{role}.csv").write_bytes(table)
        return folder / f"{role}.csv"

    def read(
        edges="source,target\n",
        nodes=None,
        labels=None,
        *,
        encoders=None,
        task="auto",
        memory=2**29,
        **options,
    ):
        folder = tmp_path / f"read{next(serial)}"
        folder.mkdir()
        given = {"edges": edges, "nodes": nodes, "labels": labels}
        tables = [place(folder, role, table) for role, table in given.items()]
        saved = None if encoders is None else Schema(encoders)
        specs = TableSpecs.of_tables(*tables, TableOptions(**options))
        settings = Settings.of(task=task, exclude=options.get("exclude"))
        source = TableSource(specs, settings=settings, saved=saved)
        reader = pickle.loads(pickle.dumps(source.open(folder / "scratch", memory)))
        metadata, found = reader.metadata, reader.labels()
        ids = [node for batch in reader.ids() for node in batch.to_pylist()]
        pairs = [pair for batch in reader.edges() for pair in zip(*batch, strict=True)]
        matrix = np.concatenate([np.empty((0, len(metadata.features)), "f4"), *reader.features()])
        assert (len(ids), len(pairs)) == (metadata.nodes, metadata.edge_rows)
        return SimpleNamespace(
            metadata=metadata,
            ids=ids,
            edges=sorted((ids[a], ids[b]) for a, b in pairs),
            matrix=matrix,
            features=dict(zip(metadata.features, matrix.T.tolist(), strict=True)),
            classes=found.classes,
            labels=[found.classes[code] if code >= 0 else None for code in found.codes],
            splits=found.splits,
            values=found.values,
            notes="\n".join(metadata.notes),
            warnings="\n".join(metadata.warnings),
        )

    return read


@pytest.fixture
def tiny_batches(monkeypatch):
    monkeypatch.setattr(archive, "BATCH_BYTES", 16 * 7)
    monkeypatch.setattr(arrays, "BATCH_BYTES", 16 * 7)
    monkeypatch.setattr(npz, "_STEP", 7)
    monkeypatch.setattr(gzip_csv, "TEXT_BYTES", 37)
