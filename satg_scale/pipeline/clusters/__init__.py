"""Finding clusters. Its stages are scratch: the model folder keeps each node's cluster."""

STAGES: tuple[str, ...] = ()
