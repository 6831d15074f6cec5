"""Solves a small game on its tree."""

import math
from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from marl_security.agents.mixtures import Mixture
from marl_security.base.settings import Settings
from marl_security.evaluation.exact import table_of
from marl_security.evaluation.tree import Tree
from marl_security.learners.learner import Count
from marl_security.meta.loop import Record
from marl_security.solvers.sequence_form import predictive_cfr_plus


class ExactSettings(Settings):
    name: Literal["exact"] = "exact"
    gap: float = Field(
        default=0.001, gt=0
    )  # stops once both sides' gains from deviating sum to this
    max_iterations: Count = 100_000


class ExactSolution:
    """Its steps are iterations of predictive CFR+."""

    def __init__(self, tree: Tree, settings: ExactSettings) -> None:
        self.tree, self.settings = tree, settings
        self.iterates = predictive_cfr_plus(tree.form)
        self.latest = next(self.iterates)

    def run(self) -> Iterator[Record]:
        goal, first_gap = self.settings.gap, self.latest.upper - self.latest.lower
        while True:
            iteration, _, lower, upper = self.latest
            gap = upper - lower
            scalars = {"exact/lower_bound": lower, "exact/upper_bound": upper, "exact/gap": gap}
            if gap <= goal or iteration >= self.settings.max_iterations:
                note = f"the game's value lies between {lower:.4f} and {upper:.4f} (bounds)"
                yield Record(iteration, 1.0, scalars, note=note)
                return
            yield Record(iteration, math.log(first_gap / gap) / math.log(first_gap / goal), scalars)
            self.latest = next(self.iterates)

    def policies(self) -> tuple[Mixture, Mixture]:
        defender, attacker = (
            Mixture.of(table_of(self.tree, role, plan), "equilibrium")
            for role, plan in enumerate(self.latest.plans)
        )
        return defender, attacker
