"""Exact utilities and best responses, for any policy, on a game's tree."""

import numpy as np

from marl_security.agents.policy import Policy
from marl_security.agents.table import Table
from marl_security.base.figures import Figure
from marl_security.envs.game import SIGNS
from marl_security.evaluation.tree import Tree
from marl_security.solvers.sequence_form import behaviour_from_weights, plan_from_behaviour


def plan_of(tree: Tree, policy: Policy) -> np.ndarray:
    """The realisation plan. A mixture's is the weighted sum of its members'."""
    treeplex = tree.form.players[policy.role]
    plan = np.zeros(treeplex.sequences)
    for weight, member in policy.components():
        memory, chances = member.new_memory(np.zeros(1)), [np.ones(1)]
        for level in tree.levels[policy.role]:
            memory = memory[level.previous]
            probabilities = member.probabilities(level.observation, memory)
            chances.append(probabilities[level.observation["action_mask"] > 0])
        behaviour = behaviour_from_weights(treeplex, np.concatenate(chances))
        plan += weight * plan_from_behaviour(treeplex, behaviour)
    return plan


def table_of(tree: Tree, role: int, weights: np.ndarray) -> Table:
    """The policy that follows a plan, or a behaviour."""
    levels = tree.levels[role]
    masks = np.concatenate([level.observation["action_mask"] for level in levels]) > 0
    rows = np.zeros(masks.shape, np.float32)
    rows[masks] = behaviour_from_weights(tree.form.players[role], weights)[1:]
    choices = np.flatnonzero(masks.sum(axis=1) > 1) if masks.sum(axis=1).max() > 1 else [0]
    histories = np.concatenate([level.histories for level in levels])[choices]
    order = np.argsort(histories)
    return Table(tree.game, role, histories[order], rows[choices][order])


def exact_utility(tree: Tree, defender: Policy, attacker: Policy) -> Figure:
    return Figure.exact(plan_of(tree, defender) @ tree.form.gains(0, plan_of(tree, attacker)))


def exact_response(tree: Tree, target: Policy) -> tuple[Figure, Table]:
    """The defender's utility when `target` meets its best response, and that response."""
    role = 1 - target.role
    value, behaviour = tree.form.best_response(role, plan_of(tree, target))
    return Figure.exact(SIGNS[role] * value), table_of(tree, role, behaviour)
