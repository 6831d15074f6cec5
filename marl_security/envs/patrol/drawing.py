"""Pictures and text of one patrol game."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from marl_security.envs.game import State
from marl_security.envs.patrol.board import (
    CELL,
    CHOOSING,
    IN_PLAY,
    OFFSETS,
    OVER,
    OWN_MARKS,
    STATUS,
    TIME,
    Board,
    at,
)
from marl_security.envs.patrol.rules import NO_SNARE, One, one
from marl_security.envs.patrol.settings import PatrolSettings

RANGER, POACHER, SNARE, INK, CLOSED = "#1f5fbf", "#d1361f", "#ffc928", "#222222", "#555b63"
BARE, RICH = np.array([246, 244, 232]), np.array([104, 168, 104])
BAND = 26  # the height of the caption above the map and of the legend below it
MIN_WIDTH = 440


def _headline(board: Board, game: One) -> str:
    headline = f"step {game.poacher[TIME]}/{board.horizon}"
    if game.poacher[STATUS] != OVER:
        return headline
    return f"{headline}, {'arrested' if game.rangers[0, STATUS] == OVER else 'gone home'}"


def text(settings: PatrolSettings, board: Board, state: State) -> str:
    """D ranger, A poacher, X both, a digit for live snares, ' his trail, # closed."""
    game = one(state, 0)
    cells = range(len(board.density))
    signs = ["'" if game.poacher[at(board, OWN_MARKS, cell)] else "." for cell in cells]
    for row, column in settings.closed:
        signs[row * board.columns + column] = "#"
    for cell, count in _live_snares(game):
        signs[cell] = str(min(count, 9))
    if game.poacher[STATUS] == IN_PLAY:
        signs[game.poacher[CELL]] = "A"
    for cell in set(game.rangers[:, CELL]):
        signs[cell] = "X" if signs[cell] == "A" else "D"
    rows = np.reshape(signs, (board.rows, board.columns))
    return "\n".join([_headline(board, game), *(" ".join(row) for row in rows)])


def _live_snares(game: One) -> list[tuple[int, int]]:
    cells, counts = np.unique(game.snares[game.snares != NO_SNARE], return_counts=True)
    return list(zip(cells.tolist(), counts.tolist(), strict=True))


def picture(settings: PatrolSettings, board: Board, state: State, caption: str) -> Image.Image:
    game = one(state, 0)
    side = int(np.clip(MIN_WIDTH // max(board.rows, board.columns), 8, 140))
    width, height = max(board.columns * side, MIN_WIDTH), board.rows * side + 2 * BAND
    image = Image.new("RGB", (width, height), "white")
    pen = ImageDraw.Draw(image)
    margin = (width - board.columns * side) // 2

    def centre(cell: int) -> np.ndarray:
        row, column = divmod(int(cell), board.columns)
        return np.array([margin + (column + 0.5) * side, BAND + (row + 0.5) * side])

    def square(cell: int, half: float) -> list[float]:
        return [*(centre(cell) - half * side), *(centre(cell) + half * side)]

    for cell, density in enumerate(board.density):
        ground = tuple((BARE + (RICH - BARE) * density).astype(int).tolist())
        pen.rectangle(square(cell, 0.5), ground, "white")
    for row, column in settings.closed:
        pen.rectangle(square(row * board.columns + column, 0.5), CLOSED, "white")
    for cells, colour, half in ((board.entries, POACHER, 0.46), (board.posts, RANGER, 0.42)):
        for cell in cells:
            pen.rectangle(square(cell, half), outline=colour, width=1 + side // 50)
    for view, colour, lane in ((game.rangers[0], RANGER, 0.08), (game.poacher, POACHER, 0.2)):
        for cell in range(len(board.density)):
            for exit_side in range(4):
                if view[at(board, OWN_MARKS, cell)] & (16 << exit_side):
                    ahead = np.array(OFFSETS[exit_side + 1][::-1]) * side
                    _footprint(pen, centre(cell), ahead, lane, colour)
    font = ImageFont.load_default(max(side // 4, 7))
    for cell, count in _live_snares(game):
        spot = centre(cell) + np.array([-0.28, 0.28]) * side
        pen.regular_polygon((*spot, side * 0.18), 4, 45, SNARE, INK)
        pen.text(tuple(spot), str(count), INK, font, "mm")
    if game.poacher[STATUS] != CHOOSING:
        fill = POACHER if game.poacher[STATUS] == IN_PLAY else None
        pen.ellipse(square(game.poacher[CELL], 0.24), fill, POACHER, 1 + side // 30)
    for cell in game.rangers[:, CELL]:
        pen.ellipse(square(cell, 0.18), RANGER, "white")
    _captions(pen, image.size, _headline(board, game), caption)
    return image


def _footprint(
    pen: ImageDraw.ImageDraw, origin: np.ndarray, ahead: np.ndarray, lane: float, colour: str
) -> None:
    """An arrow across the border of two cells, kept to the right so that returns show too."""
    right = np.array([-ahead[1], ahead[0]])
    tail, neck, tip = (origin + lane * right + share * ahead for share in (0.3, 0.56, 0.72))
    pen.line([*tail, *neck], colour, 1 + int(np.abs(ahead).max()) // 40)
    pen.polygon([*tip, *(neck + 0.06 * right), *(neck - 0.06 * right)], colour)


def _captions(pen: ImageDraw.ImageDraw, size: tuple[int, int], left: str, right: str) -> None:
    font = ImageFont.load_default(14)
    pen.text((6, BAND / 2), left, INK, font, "lm")
    pen.text((size[0] - 6, BAND / 2), right, INK, font, "rm")
    x, y = 14.0, size[1] - BAND / 2
    legend = {"ranger": RANGER, "poacher": POACHER, "snares": SNARE, "animals": "#68a868"}
    for label, colour in legend.items():
        pen.circle((x, y), 6, colour)
        pen.text((x + 11, y), label, INK, font, "lm")
        x += pen.textlength(label, font) + 30
    pen.text((size[0] - 6, y), "arrows: tracks", INK, font, "rm")
