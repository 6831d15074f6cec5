"""Checks that the same rules work in a CUDA kernel. It has not yet run on a GPU."""

import numpy as np
import pytest
import torch
from conftest import random_actions

from marl_security.base.seeds import Seed
from marl_security.envs.catalogue import make_game
from marl_security.envs.game import Outcome
from marl_security.envs.patrol.loops import step_one

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PARK = {"post": [[1, 1], [5, 5]], "return_to_post": True, "attacker_chooses_entry": True}


@pytest.mark.parametrize("overrides", [{}, PARK])
def test_a_cuda_kernel_of_the_same_rules_agrees_with_the_cpu(overrides):
    pytest.importorskip("numba_cuda")
    from numba import cuda

    @cuda.jit
    def step_all(board, state, keys, actions, out):
        index = cuda.grid(1)
        if index < len(keys):
            step_one(board, state, keys, actions, out, index)

    def on_card(fields):
        return type(fields)(
            *(cuda.to_device(f) if isinstance(f, np.ndarray) else f for f in fields)
        )

    game, generator = make_game("patrol-7x7-random", overrides), np.random.default_rng(0)
    keys = Seed("cuda").keys(32_768)
    state = game.start(keys)
    board, twin = on_card(game.board), on_card(state)
    out = on_card(Outcome(np.zeros(len(keys)), np.zeros(len(keys)), np.zeros(len(keys), bool)))
    for _ in range(game.max_steps):
        actions = random_actions(state, generator)
        expected = game.step(state, keys, actions)
        step_all[256, 128](board, twin, cuda.to_device(keys), cuda.to_device(actions), out)
        for ours, theirs in zip((*out, *twin), (*expected, *state), strict=True):
            assert np.allclose(ours.copy_to_host(), theirs, rtol=0, atol=1e-9)
