"""The targets of a security game, and records of attacks on them."""

import io
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marl_security.base.errors import InputError
from marl_security.base.files import read_text
from marl_security.base.tables import MAX_TABLE_BYTES, is_total, plain_name, read_table
from marl_security.formats import columns
from marl_security.formats.columns import Labels
from marl_security.solvers.security import Targets

TARGET = {"target": ("target", "target name", "target id", "name", "id")}
PAYOFFS = {
    "defender_covered": ("defender covered", "defendercovered", "dc"),
    "defender_uncovered": ("defender uncovered", "defenderuncovered", "du"),
    "attacker_covered": ("attacker covered", "attackercovered", "ac", "penalty"),
    "attacker_uncovered": ("attacker uncovered", "attackeruncovered", "au", "reward"),
}
ATTACKS = {"attacks": ("attacks", "attacked", "count")}
_ROUND = {"round": ("round", "period", "season", "game")}


class TargetsFile(NamedTuple):
    path: Path
    names: list[str]
    columns: dict[str, np.ndarray]  # the four payoffs, and any features asked for

    @property
    def targets(self) -> Targets:
        return Targets(*(self.columns[name] for name in PAYOFFS))


def spellings(features: Sequence[str]) -> dict[str, Sequence[str]]:
    return {name: PAYOFFS.get(name, (plain_name(name),)) for name in features}


def lists_targets(path: Path) -> bool:
    return columns.mentions(path, (name for own in PAYOFFS.values() for name in own[:2]))


def read_targets(path: Path, features: Sequence[str] = (), may_lack: bool = False) -> TargetsFile:
    if not set(features) - set(PAYOFFS) and (plain := _read_plain(path)):
        return plain
    extra = spellings(features)
    table = read_table(path, TARGET | PAYOFFS | ({} if may_lack else extra), extra)
    found = [name for name in table.columns if name != "target"]
    values = dict(zip(found, columns.numbers(table, *found), strict=True))
    return TargetsFile(path, columns.distinct_names(table, "target"), values)


def _read_plain(path: Path) -> TargetsFile | None:
    """A million targets come from a program, in just the documented form, which NumPy reads ten
    times as fast. Anything else is left to the general reader."""
    lines = io.StringIO(read_text(path, MAX_TABLE_BYTES), None)
    if lines.readline().replace('"', "").strip() != ",".join([*TARGET, *PAYOFFS]):
        return None
    form = [("target", object), ("payoffs", float, 4)]
    try:
        with warnings.catch_warnings(action="error"):
            rows = np.loadtxt(lines, form, None, ",", quotechar='"', ndmin=1)
    except (ValueError, UserWarning):
        return None
    names, payoffs = rows["target"].tolist(), np.ascontiguousarray(rows["payoffs"].T)
    written = "\n".join(["", *names, ""])
    joined = unicodedata.normalize("NFKC", written).casefold()
    marks = "\n\n", "\n#", "\n ", " \n", "  ", "\t"
    is_odd = any(mark.strip("\n") in joined and mark in joined for mark in marks)
    if is_odd or is_total(names[-1]) or not (np.abs(payoffs) < 1e100).all():
        return None
    keys = names if joined == written else joined[1:-1].split("\n")
    if len(keys) != len(names) or not np.diff(np.sort(np.fromiter(map(hash, keys), int))).all():
        return None
    return TargetsFile(path, names, dict(zip(PAYOFFS, payoffs, strict=True)))


class Attacks(NamedTuple):
    """One entry for each target in each round."""

    rounds: np.ndarray
    counts: np.ndarray
    columns: dict[str, np.ndarray]  # whichever of coverage, utility, payoffs and features are known


def read_attacks(path: Path, features: Sequence[str], targets: TargetsFile | None) -> Attacks:
    """What the records lack is taken from the file of targets, if there is one."""
    wanted = spellings(["coverage", "utility", "attacker_covered", "attacker_uncovered", *features])
    table = read_table(path, TARGET | ATTACKS, _ROUND | wanted)
    labels = Labels(targets.names, str(targets.path)) if targets else Labels()
    chosen, rounds = labels.of(table, "target"), np.zeros(len(table.lines), int)
    if "round" in table.columns:
        rounds = Labels().of(table, "round")
    problem = "is listed twice in one round. Give each round's lines its name, in a column 'round'"
    columns.require_distinct(table, "target", rounds * len(labels.names) + chosen, problem)
    if targets and (sizes := np.bincount(rounds)).min() < len(targets.names):
        raise InputError(
            f"{path}, line {table.lines[np.argmax(rounds == sizes.argmin())]}: this round lacks "
            f"some targets of {targets.path}. List each, with 0 attacks if it had none."
        )
    found = [name for name in wanted if name in table.columns]
    values = {name: column[chosen] for name, column in targets.columns.items()} if targets else {}
    values |= dict(zip(found, columns.numbers(table, *found), strict=True))
    if "coverage" in found:
        is_chance = np.abs(values["coverage"] - 0.5) <= 0.5
        columns.require(table, "coverage", is_chance, "should be a chance from 0 to 1")
    return Attacks(rounds, columns.wholes(table, "attacks"), values)
