"""Prints the seconds that LiteEFG's CFR+ takes to bring Leduc poker to a NashConv of 0.001."""

import os
import tempfile
import time

import LiteEFG
import pyspiel
from LiteEFG.baselines.CFRplus import graph

with tempfile.TemporaryDirectory() as home:
    os.environ["HOME"] = home  # it writes the game's tree there
    env = LiteEFG.OpenSpielEnv(pyspiel.load_game("leduc_poker"), traverse_type="Enumerate")
solver = graph()
env.set_graph(solver)
gap, began = 1.0, time.perf_counter()
while gap > 0.001:
    for _ in range(50):
        solver.update_graph(env)
        env.update_strategy(solver.current_strategy())
    gap = sum(env.exploitability(solver.current_strategy(), "linear-avg-iterate"))
print(time.perf_counter() - began)
