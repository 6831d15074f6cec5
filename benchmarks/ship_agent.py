"""Pools defenders evenly, attacks the pool, and bundles it as agents/NAME.

The agent holds the first policy's last attackers. At weight 0, for the panel to replay, it holds
the attacks kept by the agent that it replaces and by each run, any others given, and the new one.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

import marl_security as ms
from marl_security.agents.loading import PolicySource
from marl_security.agents.mixtures import Mixture
from marl_security.agents.policy import Policy
from marl_security.agents.policy_file import save_policies
from marl_security.base.figures import Figure
from marl_security.envs.game import ATTACKER
from marl_security.tracking.run_folder import kept_attacks, write_json


def pooled(policies: list[str], snapshots: int | None) -> Mixture:
    """`snapshots` of each, evenly spread and ending with its last; or all of one."""
    sources = [ms.load_policy(policy) for policy in policies]
    if snapshots is None:
        (only,) = sources
        return only
    members = {
        f"run-{number}.{place + 1}": source.members[place]
        for number, source in enumerate(sources, 1)
        for place in np.linspace(len(source.members) - 1, 0, snapshots)[::-1].round().astype(int)
    }
    return Mixture(sources[0].game, [*members.values()], np.ones(len(members)), [*members])


def attackers(policy: str, old: Path, files: list[Path]) -> Mixture:
    own = ms.load_policy(policy, "attacker")
    rows = [row for row in zip(own.names, own.members, own.weights, strict=True) if row[2]]
    rows = [row for row in rows if row[0].partition(".")[0] == rows[-1][0].partition(".")[0]]
    attacks: list[Policy] = []
    if old.exists():
        kept = ms.load_policy(old, "attacker")
        attacks = [m for m, weight in zip(kept.members, kept.weights, strict=True) if not weight]
    attacks += [ms.load_policy(file, "attacker").members[0] for file in files]
    rows += [(f"attack-{number}", attack, 0.0) for number, attack in enumerate(attacks, 1)]
    names, members, weights = zip(*rows, strict=True)
    return Mixture(own.game, members, weights, names)


def ship(name: str, policies: list[str], snapshots: int | None, attacks: list[str], effort: str):
    out = Path(__file__).parents[1] / "agents" / f"{name}.safetensors"
    defender, sources = pooled(policies, snapshots), [PolicySource.of(p) for p in policies]
    files = [*map(Path, attacks), *(f for s in sources if s.run for f in kept_attacks(s.run))]
    has_attacker = ATTACKER in sources[0].file.roles
    with tempfile.TemporaryDirectory() as scratch:
        found, known = Path(scratch, "attack.safetensors"), {"attackers": [*map(str, files)]}
        report = ms.evaluate(defender, known, effort=effort, save_attack=found)
        his = [attackers(policies[0], out, [*files, found])] if has_attacker else []
        save_policies(out, defender.game, [defender, *his])
    del report["attack"]["file"]
    text = json.dumps(report)
    for number, file in enumerate(files, 1):
        text = text.replace(json.dumps(str(file))[1:-1], f"given attack {number}")
    report = json.loads(text)
    worst_case = Figure(**report["worst_case"])
    origin = "A pool of trained defenders" if policies[1:] else f"Defender from the {name} config"
    description = f"{origin}; worst case {worst_case}"
    summary = {"description": description, **{key: report[key] for key in ("worst_case", "attack")}}
    write_json(out.with_suffix(".json"), summary)
    print(description)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.ship_agent", description=__doc__)
    parser.add_argument("name")
    parser.add_argument("policies", nargs="+")
    parser.add_argument("--snapshots", type=int, help="of each policy; needed for more than one")
    parser.add_argument("--attacks", nargs="*", default=[])
    parser.add_argument("--effort", default="standard")
    ship(**vars(parser.parse_args()))
