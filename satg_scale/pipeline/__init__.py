"""The five commands, each written once for every task.

Tasks differ in their examples: labelled nodes, unlabelled nodes, or pairs. `examples.py` says
what a kind of example supplies, and `nodes/`, `clusters/` and `links/` supply it.
"""
