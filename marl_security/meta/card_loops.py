"""Patrol's self-play and best response, with each batch played and learned on a card.

Between batches they hold what the CPU's loops hold, and nothing on the card. So they have the same
`STATE` and the same policies, and they can be sent to a worker from a machine that has no card.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from marl_security.agents.card_players import can_play_on_card
from marl_security.agents.networks import NetworkSettings
from marl_security.agents.policy import Policy
from marl_security.base.card import Card
from marl_security.base.errors import InputError
from marl_security.base.seeds import new_keys
from marl_security.envs.game import DEFENDER, SIGNS
from marl_security.envs.patrol.game import Patrol
from marl_security.envs.patrol.on_card import ONLY_PATROL, CardPatrol, runs_on_card
from marl_security.learners import card_ppo
from marl_security.learners.card_q_lambda import learn_values
from marl_security.learners.learner import Metrics
from marl_security.learners.oriented_actor import OrientedActor
from marl_security.learners.ppo import PPO, Lesson
from marl_security.learners.q_lambda import QLambda
from marl_security.learners.response import Response, mean_metrics
from marl_security.meta.archive_rival import ArchiveRival
from marl_security.meta.best_response import BestResponse
from marl_security.meta.hunted_play import HuntedPlay
from marl_security.meta.loop import Loop, prefixed
from marl_security.meta.pooled_play import PooledPlay
from marl_security.meta.rivals import Bout, GradientRival, Rival
from marl_security.meta.self_play import SelfPlay
from marl_security.rollouts.backend import LocalBackend
from marl_security.rollouts.card_episodes import CardTape, episodes_that_fit_a_card, play_on_card
from marl_security.rollouts.episodes import facing
from marl_security.rollouts.tape import END, Tape

MAX_MINIBATCH_INPUTS = 250_000_000  # they are dense on a card
LARGE_BATCH = 2048  # episodes; each step of a batch costs its launches, however few it has

# Given the league's weights for a bout, the defender's lesson from it.
Teacher = Callable[[np.ndarray], card_ppo.Columns]


def why_not_on_card(loop: Any) -> str | None:
    """What keeps this loop, or study, on the CPU."""
    if isinstance(loop, PooledPlay):
        return why_not_on_card(loop.runs[0])
    if not isinstance(loop, SelfPlay | HuntedPlay | BestResponse):
        return "only the methods self-play and best-response run on a GPU"
    game = loop.response.game if isinstance(loop, BestResponse) else loop.game
    if not runs_on_card(game):
        return ONLY_PATROL
    if isinstance(loop, BestResponse):
        if not isinstance(loop.response.learner, PPO | QLambda):
            return "only the learners dqn and ppo run on a GPU"
        if not can_play_on_card(loop.opponent):
            return (
                "on a GPU the opponent may hold only sweep, walk, uniform, plans, sparse networks"
            )
    for network, minibatch in _networks(loop):
        if network.kind != "sparse":
            return "only networks of the kind 'sparse' run on a GPU"
        if minibatch > (most := MAX_MINIBATCH_INPUTS // game.state_encoder().shape[0]):
            return f"on a GPU a minibatch of this map may have {most:,} rows at most"
    return None


def suits_a_card(loop: Any) -> bool:
    """Whether it can run on a card, with batches that are large enough to gain from one."""
    if why_not_on_card(loop):
        return False
    loop = loop.runs[0] if isinstance(loop, PooledPlay) else loop
    loop = loop.play if isinstance(loop, HuntedPlay) else loop
    learner = loop.settings.attacker if isinstance(loop, SelfPlay) else loop.settings.learner
    return bool(learner.episodes_per_batch >= LARGE_BATCH)


def _networks(loop: SelfPlay | HuntedPlay | BestResponse) -> list[tuple[NetworkSettings, int]]:
    """Those that would play on the card, each with the size of its minibatch."""
    if isinstance(loop, HuntedPlay):
        return [*_networks(loop.play), (loop.hunts.learner.network, loop.hunts.learner.minibatch)]
    learners: list[Any]
    if isinstance(loop, SelfPlay):
        learners = [loop.defender]
        learners += [rival.learner for rival in loop.rivals if isinstance(rival, GradientRival)]
    else:
        learners = [loop.response.learner]
    actors = [learner.actor if isinstance(learner, PPO) else learner for learner in learners]
    return [(actor.network.settings, actor.settings.minibatch) for actor in actors]


def loop_on_card(loop: Any, open_card: Callable[[], Card] = Card) -> Loop:
    """Takes over a loop that was built for the CPU. It opens no card until it runs, and then works
    in one process, so a cluster must host it whole."""
    if reason := why_not_on_card(loop):
        raise InputError(f"device: {reason}. Use --device cpu.")
    if isinstance(loop, PooledPlay):
        for run in loop.runs:
            loop_on_card(run, open_card)
        loop.backend = LocalBackend(1)
        return loop
    if isinstance(loop, SelfPlay):
        return _recast(loop, CardSelfPlay, open_card)
    if isinstance(loop, HuntedPlay):  # hunters do best on small batches, so they keep to the CPU
        _recast(loop.play, CardSelfPlay, open_card)
        return loop
    loop.response = _recast(loop.response, CardResponse, open_card)
    return loop


def _recast(original: Any, subclass: type, open_card: Callable[[], Card]) -> Any:
    original.__class__, original.open_card = subclass, open_card
    return original


class CardResponse(Response):
    open_card: Callable[[], Card]

    def advance_overlapped(self, until: float, backend: LocalBackend) -> Metrics:
        """A card plays and learns in turn."""
        self._waiting = None
        return self.advance(until)

    def advance(self, until: float) -> Metrics:
        logged = []
        while self.steps < until * self.budget:
            logged.append(self._batch(CardPatrol(self.open_card(), cast(Patrol, self.game))))
        return mean_metrics(logged)

    def _batch(self, patrol: CardPatrol) -> Metrics:
        learner: Any = self.learner
        settings = learner.actor.settings if isinstance(learner, PPO) else learner.settings
        episodes = episodes_that_fit_a_card(self.game, settings.episodes_per_batch)
        policies = facing(learner.explorer(self.progress), self.opponent)
        tape = play_on_card(patrol, policies, new_keys(self._episode_draws, episodes), self.mode)
        if isinstance(learner, PPO):
            metrics = card_ppo.study(patrol, learner, tape, self.progress)[1]
        else:
            metrics = learn_values(patrol, learner, tape, self.progress)
        self.steps += len(tape.rewards)
        return {"return": SIGNS[self.role] * float(tape.returns.mean()), **metrics}


class CardSelfPlay(SelfPlay):
    open_card: Callable[[], Card]

    def _step(self) -> Metrics:
        """She learns at once from the rivals' games, where on a CPU she does so a step later."""
        patrol = CardPatrol(self.open_card(), cast(Patrol, self.game))
        progress, defender = self.steps / self.settings.steps, self.defender
        defender.improve(self.lessons, progress)  # any that a run on the CPU left
        self.lessons = []
        playing = defender.playing()
        bouts, teachers, steps = zip(
            *(self._meet(patrol, rival, playing, progress) for rival in self.rivals), strict=True
        )
        weights = self.league.weigh(list(bouts))
        lessons = [teach(own) for teach, own in zip(teachers, weights, strict=True)]
        hers = card_ppo.improve(patrol, defender, lessons, progress)
        self.steps += sum(steps)
        utility = float((self.league.shares() * self.league.utility).sum(axis=0).mean())
        his = mean_metrics([bout.metrics for bout in bouts])
        return {
            **prefixed("defender", {"return": utility, **hers}),
            **prefixed("attacker", {"return": -utility, **his}),
        }

    def _meet(
        self, patrol: CardPatrol, rival: Rival, defender: Policy, progress: float
    ) -> tuple[Bout, Teacher, int]:
        """The last is the number of steps. The planner and the exploiter stay on the CPU."""
        card, game = patrol.card, self.game

        def play(attacker: Policy, episodes: int) -> tuple[CardTape, np.ndarray, np.ndarray]:
            keys, modes = rival.deal(episodes_that_fit_a_card(game, episodes))
            tape = play_on_card(patrol, (defender, attacker), keys, modes)
            return tape, keys, np.bincount(tape.modes, minlength=game.modes)

        if isinstance(rival, GradientRival):
            actor = rival.learner.actor
            tape, keys, played = play(actor.current(), actor.settings.episodes_per_batch)
            assessed, metrics = card_ppo.study(patrol, rival.learner, tape, progress)
        elif isinstance(rival, ArchiveRival):
            drawn, pace = rival.draw(rival.generator), rival.pace
            tape, keys, played = play(rival.joined(drawn), pace.episodes_per_batch)
            rival.note(drawn, tape.modes, tape.returns, played)
            assessed, metrics = card_ppo.assess(patrol, rival.critic, tape, pace.trace, progress)
        else:
            bout = rival.meet(defender, progress)

            def upload(weights: np.ndarray) -> card_ppo.Columns:
                return card.put(self.defender._columns(Lesson(bout.tape, bout.assessment, weights)))

            return bout, upload, bout.tape.state.games

        def teach(weights: np.ndarray) -> card_ppo.Columns:
            lesson = card_ppo.columns(tape, assessed, DEFENDER, card.put(weights)[tape.episode])
            if isinstance(self.defender, OrientedActor):
                return card_ppo.oriented_columns(card, self.defender, lesson, tape, keys)
            return lesson

        # The league needs only each episode's mode and return, so it sees each as one step.
        brief = Tape(tape.state, (), (), tape.returns, np.full(len(keys), END))
        return (
            Bout(brief, cast(Any, assessed), tape.modes, played, metrics),
            teach,
            len(tape.rewards),
        )
