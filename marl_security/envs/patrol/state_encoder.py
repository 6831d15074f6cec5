"""A critic's inputs: the whole state, hidden parts too. No policy ever reads them."""

import numpy as np

from marl_security.base.compiled import kernel, rule
from marl_security.envs.features import Encoder, Sparse, put
from marl_security.envs.game import State
from marl_security.envs.patrol.board import (
    CELL,
    HOME,
    IN_PLAY,
    LAST_ACTION,
    MOVES,
    OWN_MARKS,
    SEEN_MARKS,
    SNARES,
    STATUS,
    TIME,
    Board,
    at,
)
from marl_security.envs.patrol.encoders import (
    COUNT_SLOTS,
    LOCAL_ENTRIES,
    SITUATIONS,
    entry_ranks,
    put_bits,
    put_recency,
    time_slot,
)
from marl_security.envs.patrol.rules import NO_SNARE, one


def state_encoder(board: Board, example: State) -> Encoder:
    entry_rank = entry_ranks(board)
    team = len(board.posts)
    most = LOCAL_ENTRIES + 2 * len(board.density) + 11 * team + board.snares * (1 + team)

    def run(state: State) -> tuple[Sparse, int]:
        out = Sparse.empty(state.games, most)
        return out, _encode(board, entry_rank, state, out)

    return Encoder((run(example)[1],), lambda state: run(state)[0])


@rule
def _offset(board: Board, cell: int, origin: int) -> int:
    down = cell // board.columns - origin // board.columns + board.rows - 1
    across = cell % board.columns - origin % board.columns + board.columns - 1
    return down * (2 * board.columns - 1) + across


@kernel
def _encode(board: Board, entry_rank: np.ndarray, state: State, out: Sparse) -> int:
    """Returns the number of columns."""
    cells = len(board.density)
    offsets = (2 * board.rows - 1) * (2 * board.columns - 1)
    end = base = 0
    for row in range(len(state.hidden)):
        game = one(state, row)
        poacher, lead = game.poacher, game.rangers[0]
        in_play = poacher[STATUS] == IN_PLAY
        end = put_recency(board, out, end, 0, lead)
        alerted = 0
        for cell in range(cells):
            trail = poacher[at(board, OWN_MARKS, cell)]
            if trail:
                seen = lead[at(board, SEEN_MARKS, cell)]
                alerted |= seen != 0
                end = put(out, end, (1 + (seen == trail)) * cells + cell, 0.5)
        base = 3 * cells
        for snare in game.snares:
            if snare != NO_SNARE:
                end = put(out, end, base + snare, 0.5)
                for ranger in game.rangers:
                    end = put(out, end, base + cells + _offset(board, snare, ranger[CELL]), 0.5)
        base += cells + offsets
        for ranger in game.rangers:
            end = put(out, end, base + ranger[CELL], 1)
            end = put(out, end, base + cells + ranger[LAST_ACTION], 1)
            end = put_bits(
                out, end, base + cells + MOVES, poacher[at(board, OWN_MARKS, ranger[CELL])]
            )
            offset = _offset(board, poacher[CELL], ranger[CELL])
            end = put(out, end, base + cells + MOVES + 8 + offset, in_play)
        base += cells + MOVES + 8 + offsets
        entry = entry_rank[poacher[HOME]] % SITUATIONS
        slot, slots = time_slot(board, poacher[TIME])
        for value, values, shown in (
            (entry * cells + poacher[CELL], SITUATIONS * cells, in_play),
            (entry * slots + slot, SITUATIONS * slots, in_play),
            (min(poacher[SNARES], COUNT_SLOTS - 1), COUNT_SLOTS, in_play),
            (np.int64(poacher[LAST_ACTION]), 2 * MOVES, in_play),
            (slot, slots, True),
            (entry, SITUATIONS, True),
            (6 * poacher[STATUS] + 2 * lead[STATUS] + alerted, 18, True),
        ):
            end = put(out, end, base + value, shown)
            base += values
        end = put(out, end, base, 2 * poacher[TIME] / board.horizon)
        base += 1
        out.starts[row + 1] = end
    return base
