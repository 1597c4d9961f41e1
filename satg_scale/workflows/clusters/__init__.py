"""Finding clusters."""

STAGES: tuple[str, ...] = ()
