"""From a config's method to the loop that runs it."""

from marl_security.agents.automata import automaton_of
from marl_security.agents.loading import SCRIPT_PREFIX, PolicySource
from marl_security.agents.mixtures import Mixture
from marl_security.base.errors import InputError
from marl_security.base.seeds import Seed
from marl_security.envs.audit.game import AuditGame
from marl_security.envs.forest.game import Forest
from marl_security.envs.game import ATTACKER, role_index
from marl_security.envs.one_shot import OneShotGame
from marl_security.evaluation.tree import NoTreeError, build_tree
from marl_security.jobs.config import Config
from marl_security.jobs.evaluate import Judge
from marl_security.learners.optgradfp import OptGradFPSettings
from marl_security.learners.optgradfp_plus import OptGradFPPlusSettings
from marl_security.meta.best_response import BestResponse, BestResponseSettings
from marl_security.meta.direct_double_oracle import DirectDoubleOracle, DirectDoubleOracleSettings
from marl_security.meta.double_oracle import DoubleOracle, DoubleOracleSettings
from marl_security.meta.exact_solution import ExactSettings, ExactSolution
from marl_security.meta.fictitious_play import FictitiousPlay
from marl_security.meta.loop import Loop
from marl_security.meta.many_forests import ManyForests, ManyForestsSettings
from marl_security.meta.oracles import MetaSolver, Oracle
from marl_security.meta.pooled_play import self_play
from marl_security.meta.regret import RegretRun, RegretSettings
from marl_security.meta.self_play import SelfPlaySettings


def build_loop(
    settings: Config,
    judge: Judge,
    seed: Seed,
    oracle: Oracle | None,
    meta_solver: MetaSolver | None,
) -> Loop:
    method, game, backend = settings.method, judge.game, judge.backend
    starts = []
    if settings.start_from:
        source = PolicySource.of(settings.start_from)
        starts = [source.policy(role, game) for role in source.roles(game)]
    if isinstance(method, DoubleOracleSettings) and not (game.coordinates and method.self_play):
        return DoubleOracle(game, method, seed, backend, starts, oracle, meta_solver)
    if oracle or meta_solver:
        raise InputError("An oracle or a meta-solver needs method.name=double-oracle.")
    if isinstance(game, AuditGame) and isinstance(method, RegretSettings):
        if starts:
            raise InputError("start_from: a regret learner starts afresh. Remove it.")
        names = method.against or [SCRIPT_PREFIX + n for n in game.model.adversaries] or ["uniform"]
        sources = {source.label: source for source in map(PolicySource.of, names)}
        rivals = {name: automaton_of(game, s.policy(ATTACKER, game)) for name, s in sources.items()}
        return RegretRun(game, method, seed, backend, rivals)
    if isinstance(game, OneShotGame):
        return _continuous_loop(settings, game, judge, seed, starts)
    if isinstance(method, SelfPlaySettings):
        return self_play(game, method, seed, backend, starts)
    if isinstance(method, BestResponseSettings):
        opponent = PolicySource.of(method.against).policy(1 - role_index(method.role), game)
        return BestResponse(game, method, seed, backend, opponent, starts)
    if not isinstance(method, ExactSettings):
        raise InputError(f"method.name: {method.name} does not fit this game. Try self-play.")
    if starts:
        raise InputError("start_from: an exact solution needs no start. Remove it.")
    try:
        tree = build_tree(game)
    except NoTreeError as error:
        raise InputError(f"method.name: {error} Use self-play or double-oracle.") from None
    judge.tree = tree if judge.settings.exact else None
    return ExactSolution(tree, method)


def _continuous_loop(
    settings: Config, game: OneShotGame, judge: Judge, seed: Seed, starts: list[Mixture]
) -> Loop:
    method = settings.method
    if isinstance(method, DirectDoubleOracleSettings):
        return DirectDoubleOracle(game, method, seed, judge.backend, starts)
    if isinstance(method, ManyForestsSettings) and isinstance(game, Forest):
        return ManyForests(game, method, seed, starts)
    if not isinstance(method, OptGradFPSettings | OptGradFPPlusSettings):
        raise InputError(
            "method: this one does not fit a game of continuous actions. Set "
            "method.name=direct-double-oracle, or start from the config forest-1v1."
        )
    if starts:
        raise InputError("start_from: OptGradFP starts afresh. Use direct-double-oracle to refine.")
    return FictitiousPlay(game, method, seed)
