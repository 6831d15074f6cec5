"""Leduc poker to a NashConv of 0.001, beside LiteEFG. Building the tree is left out for both."""

import time
from collections.abc import Iterator

from benchmarks.timing import Row, peer_figure
from marl_security.envs.catalogue import make_game
from marl_security.evaluation.tree import build_tree
from marl_security.solvers.sequence_form import predictive_cfr_plus


def rows() -> Iterator[Row]:
    form = build_tree(make_game("openspiel:leduc_poker")).form
    next(predictive_cfr_plus(form))
    began = time.perf_counter()
    next(found for found in predictive_cfr_plus(form) if found.upper - found.lower <= 0.001)
    ours, peer = time.perf_counter() - began, peer_figure("lite_efg.py")
    yield "Leduc to NashConv 0.001", f"{ours:.3f} s; LiteEFG {peer:.2f} s ({peer / ours:.0f}x)"
