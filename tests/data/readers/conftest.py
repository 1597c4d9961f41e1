import pytest

from satg_scale.data import archive, gzip_csv
from satg_scale.data.readers import arrays, npz


@pytest.fixture
def tiny_batches(monkeypatch):
    monkeypatch.setattr(archive, "BATCH_BYTES", 16 * 7)
    monkeypatch.setattr(arrays, "BATCH_BYTES", 16 * 7)
    monkeypatch.setattr(npz, "_STEP", 7)
    monkeypatch.setattr(gzip_csv, "TEXT_BYTES", 37)
