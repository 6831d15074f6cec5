"""Every predictor behind one name each."""

from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy.stats import rankdata

from marl_security.base.seeds import Seed
from marl_security.parks.experts import with_expert_labels
from marl_security.parks.gaussian_process import GaussianProcess
from marl_security.parks.hidden_attacks import HiddenAttacks
from marl_security.parks.history import History
from marl_security.parks.trees import Bagging, EffortAware, Examples, weighted_trees

Model = Literal[
    "history",
    "bagging",
    "effort-aware",
    "experts",
    "capture",
    "field",
    "hybrid",
    "weighted",
    "smooth",
    "blend",
]
CONTINUOUS_SHARE = 0.25  # of a region's cells, patrolled in every period


class Predictors:
    """Each is fitted to `past` when it is first asked."""

    def __init__(self, past: History, expert_scores: np.ndarray | None, seed: Seed) -> None:
        self.past, self.expert_scores, self.seed = past, expert_scores, seed
        self.names = [n for n in get_args(Model) if n != "experts" or expert_scores is not None]

    def risk(self, name: str, history: History) -> np.ndarray:
        """The chance of an attack in the period after `history`, which may run on from `past`."""
        if name in ("capture", "field", "smooth"):
            return getattr(self, name).scores(history)
        if name == "weighted":
            return self.weighted
        if name == "blend":
            return (2 * self.smooth.scores(history) + self.weighted) / 3
        if name == "hybrid":
            trees, field = self.risk("effort-aware", history), self.risk("field", history)
            return np.where(self._is_continuous(), (trees + field) / 2, trees)
        if name == "history":
            scores = history.found.sum(axis=0) / np.maximum((history.effort > 0).sum(axis=0), 1)
        else:
            scores = getattr(self, name.replace("-", "_")).scores(history)
        # These only rank the cells. Each takes the chance of CAPTURE's cell of the same rank.
        chances = np.sort(self.capture.scores(history))
        return np.interp(rankdata(scores) - 1, np.arange(len(chances)), chances)

    @cached_property
    def bagging(self) -> Bagging:
        return Bagging(Examples.of(self.past), self.seed / "bagging")

    @cached_property
    def effort_aware(self) -> EffortAware:
        return EffortAware(Examples.of(self.past), self.seed / "effort-aware")

    @cached_property
    def capture(self) -> HiddenAttacks:
        return HiddenAttacks(self.past)

    @cached_property
    def field(self) -> HiddenAttacks:
        return HiddenAttacks(self.past, self.capture)

    @cached_property
    def weighted(self) -> np.ndarray:
        detection = self.capture.detection(self.past.effort)
        return weighted_trees(self.past, detection, self.seed / "weighted")

    @cached_property
    def smooth(self) -> GaussianProcess:
        detection = self.capture.detection(self.past.effort)
        return GaussianProcess(self.past, detection, self.seed / "smooth")

    @cached_property
    def experts(self) -> Bagging:
        assert self.expert_scores is not None
        examples = with_expert_labels(self.past, self.expert_scores, self.seed / "labels")
        return Bagging(examples, self.seed / "experts")

    def _is_continuous(self) -> np.ndarray:
        regions = self.past.regions
        patrolled = [np.bincount(regions, km > 0) for km in self.past.effort if km.any()]
        return (np.min(patrolled, axis=0) >= CONTINUOUS_SHARE * np.bincount(regions))[regions]
