"""Gathers every known policy of a role that can play a game, for the panel to replay."""

from collections.abc import Iterable

from marl_security.agents.loading import PolicySource
from marl_security.agents.mixtures import Mixture
from marl_security.agents.policy import Policy
from marl_security.agents.scripted import Scripted
from marl_security.base.bundled import bundled
from marl_security.envs.game import ATTACKER, Game
from marl_security.tracking.run_folder import kept_attacks


def known_policies(
    game: Game, role: int, sources: Iterable[PolicySource], named: Iterable[PolicySource] = ()
) -> dict[str, Policy]:
    """The populations and kept attacks of `sources` and of the bundled agents, where they fit,
    and of the `named` ones, which must."""
    found: dict[str, Policy] = {}
    named = list(named)
    for source in named:
        _add(found, source.label, source.policy(role, game))
    shelves = [("this run's" if source.run else source.label, source) for source in sources]
    shelves += [(name, PolicySource.of(name)) for name in bundled("agents")]
    if role == ATTACKER:
        runs = [(label, s.run) for label, s in (*shelves, *((s.label, s) for s in named)) if s.run]
        for label, run in runs:
            shelves += [(f"{label} {p.stem}", PolicySource.of(p)) for p in kept_attacks(run)]
    paths_seen = set()
    for label, source in shelves:
        file = source.file
        if file and role in file.roles and file.path not in paths_seen:
            paths_seen.add(file.path)
            if file.definition.get("game") == game.definition()["game"]:
                _add(found, label, file.policy(role))
    return {name: policy for name, policy in found.items() if not policy.misfit(game)}


def _add(found: dict[str, Policy], label: str, mixture: Mixture) -> None:
    for name, member in zip(mixture.names, mixture.members, strict=True):
        if isinstance(member, Mixture):
            _add(found, f"{label} {name}", member)
        elif not isinstance(member, Scripted):
            found[label if len(mixture.members) == 1 else f"{label} {name}"] = member
