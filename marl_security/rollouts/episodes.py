"""Plays a batch of whole episodes, and can keep every step for a learner."""

from collections.abc import Sequence

import numpy as np

from marl_security.agents.policy import Policy
from marl_security.base.seeds import ACTION_STREAM, MEMBER_STREAM, draws
from marl_security.envs.game import ANY_MODE, ATTACKER, DEFENDER, Game, State
from marl_security.rollouts import patrol_episodes
from marl_security.rollouts.tape import END, Episodes, Tape, blank_states

BYTES_PER_BATCH = 200_000_000


def episodes_that_fit(game: Game, wanted: int, recorded: bool) -> int:
    """At most `wanted`, and fewer where a large map or horizon would fill the memory."""
    size = game.start(np.zeros(1, np.uint64)).bytes_per_game * (game.max_steps if recorded else 1)
    return min(wanted, max(BYTES_PER_BATCH // size, 2))


def play(
    game: Game,
    policies: Sequence[Policy],
    keys: np.ndarray,
    mode: int | np.ndarray = ANY_MODE,
    record: bool = False,
) -> Episodes:
    """One episode for each key."""
    way = patrol_episodes.play if patrol_episodes.can_play(game, policies) else play_in_step
    played = way(game, policies, keys, game.start(keys, mode), record)
    if played.tape:
        played.tape.keys = keys
    return played


def play_in_step(
    game: Game, policies: Sequence[Policy], keys: np.ndarray, state: State, record: bool
) -> Episodes:
    """For any game and policies. Finished games leave the batch, so short ones weigh no extra."""
    memories = [_first_memory(game, policy, keys) for policy in policies]
    returns, playing = np.zeros(len(keys)), np.arange(len(keys))
    recorder = _Recorder(game, state) if record else None
    step = steps = 0
    while len(keys):
        choices = [
            _choose(game, policy, state, memory, keys, step)
            for policy, memory in zip(policies, memories, strict=True)
        ]
        actions, chances = [choice[0] for choice in choices], [choice[1] for choice in choices]
        if recorder:
            recorder.before_step(state)
        outcome = game.step(state, keys, np.concatenate(actions, axis=1))
        returns[playing] += outcome.steady_reward
        going = np.flatnonzero(~outcome.done)
        if recorder:
            recorder.after_step(actions, chances, outcome.steady_reward, going)
        step, steps = step + 1, steps + len(keys)
        if len(going) < len(keys):
            memories = [
                memory.reshape(len(keys), team, -1)[going].reshape(len(going) * team, size)
                if (size := memory.shape[1])
                else memory[: len(going) * team]
                for memory, team in zip(memories, game.team_sizes, strict=True)
            ]
            state, keys, playing = state.take(going), keys[going], playing[going]
    return Episodes(returns, steps, recorder.tape() if recorder else None)


def draw_teams(game: Game, policy: Policy, keys: np.ndarray) -> np.ndarray:
    """A policy's first actions in each key's episode."""
    shards = np.array_split(keys, len(keys) // 2048 + 1)
    return np.concatenate(
        [
            _choose(game, policy, game.start(s), _first_memory(game, policy, s), s, 0)[0]
            for s in shards
        ]
    )


def _first_memory(game: Game, policy: Policy, keys: np.ndarray) -> np.ndarray:
    memory = policy.new_memory(draws(keys, MEMBER_STREAM + policy.role))
    return memory.repeat(game.team_sizes[policy.role], axis=0)


def _choose(
    game: Game, policy: Policy, state: State, memory: np.ndarray, keys: np.ndarray, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """The actions and their chances, by game and agent."""
    role, team = policy.role, game.team_sizes[policy.role]
    luck = draws(keys, ACTION_STREAM + role, step, team * max(game.coordinates, 1))
    actions, chances = policy.decide(game.observe(state, role), memory, luck)
    shape = len(keys), team
    return actions.reshape(shape + actions.shape[1:]), chances.reshape(shape + chances.shape[1:])


class _Recorder:
    def __init__(self, game: Game, state: State) -> None:
        capacity = state.games * game.max_steps
        self.state = blank_states(state, capacity)
        self.following = np.full(capacity, END)
        self.rows = 0
        self.steps: list[tuple[np.ndarray, ...]] = []

    def before_step(self, state: State) -> None:
        self.state.put(slice(self.rows, self.rows + state.games), state)

    def after_step(
        self,
        actions: list[np.ndarray],
        chances: list[np.ndarray],
        rewards: np.ndarray,
        going: np.ndarray,
    ) -> None:
        first, self.rows = self.rows, self.rows + len(rewards)
        self.following[first + going] = np.arange(self.rows, self.rows + len(going))
        self.steps.append((*actions, *chances, rewards))

    def tape(self) -> Tape:
        *columns, rewards = (np.concatenate(parts) for parts in zip(*self.steps, strict=True))
        actions = (columns[DEFENDER], columns[ATTACKER])
        state = self.state.part(slice(self.rows))
        if state.hidden.dtype == object:  # a foreign game's environments, which move on
            state = state._replace(hidden=np.empty((self.rows, 0)))
        return Tape(state, actions, tuple(columns[2:]), rewards, self.following[: self.rows])


def facing(policy: Policy, opponent: Policy) -> tuple[Policy, Policy]:
    """The two in the order of their roles."""
    return (policy, opponent) if policy.role == DEFENDER else (opponent, policy)
