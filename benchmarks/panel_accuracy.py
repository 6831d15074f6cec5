"""How far the panel's worst case lies from the exact one, for five defenders on 3x3."""

from collections.abc import Iterator

import numpy as np

from benchmarks.timing import Row
from marl_security import load_policy
from marl_security.agents.mixtures import Mixture
from marl_security.agents.scripted import Scripted
from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.evaluation.exact import exact_response, exact_utility
from marl_security.evaluation.tree import build_tree
from marl_security.meta.panel import Panel
from marl_security.meta.roster import EFFORTS, EffortName
from marl_security.rollouts.backend import LocalBackend


def rows(effort: EffortName = "quick") -> Iterator[Row]:
    """The panel starts with no known attackers, and its attack is then scored exactly."""
    game = make_game("patrol-3x3-random")
    tree = build_tree(game)
    defenders = {name: Scripted(game, 0, name) for name in ("sweep", "walk", "uniform")}
    defenders["their mixture"] = Mixture(game, list(defenders.values()), np.ones(3))
    defenders["patrol-3x3"] = load_policy("patrol-3x3")
    for name, defender in defenders.items():
        panel = Panel(game, defender, {}, EFFORTS[effort], Seed("accuracy"), LocalBackend())
        list(panel.run())
        found = exact_utility(tree, defender, panel.verdict().response).mean
        truth = exact_response(tree, defender)[0].mean
        yield (
            f"{effort} panel against {name}",
            f"{found:.3f}, exact {truth:.3f}: {found - truth:.3f} short",
        )
