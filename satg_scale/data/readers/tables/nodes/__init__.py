"""Tables of nodes and of labels: their ids, features, labels and splits."""
