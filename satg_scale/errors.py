"""The errors that a user can mend. The command line prints them without a traceback."""


class SatgError(Exception):
    """A run cannot go on. The message names the cause and the fix."""


class InputError(SatgError):
    """The data, a setting or the output folder cannot be used as given."""


class StoreError(SatgError):
    """A stored file is missing, damaged or cannot be written."""


class ReaderError(SatgError):
    """A machine other than the driver's has failed to read the source, so the next one should."""


class DamageError(StoreError):
    """A stored file is not as it was written. Unlike an outage, this is grounds to rebuild it."""
