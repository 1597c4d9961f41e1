"""Settings: frozen, checked when built, and named alike as flags, TOML keys and keywords."""

from satg_scale.settings.chosen import Settings
from satg_scale.settings.groups import Resources, TokenSettings, TrainSettings
from satg_scale.settings.tables import TableOptions
