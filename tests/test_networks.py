"""Our layers and optimiser against torch's."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from marl_security.agents.networks import LEAK, Network, NetworkSettings
from marl_security.envs.features import Encoder, Sparse
from marl_security.learners.optimiser import Optimiser


def torch_outputs(shape, weights, inputs):
    if shape.kind == "sparse":
        values, leak = inputs @ weights["sparse"] + weights["sparse_bias"], LEAK
    else:
        first, second = ([weights[f"convolution{i}{part}"] for part in ("", "_bias")] for i in "01")
        planes = functional.conv2d(inputs, *first, padding="same").relu()
        values, leak = functional.conv2d(planes, *second, stride=2).flatten(1), 0.0
    for name in sorted(name for name in weights if name[:-1] == "dense"):
        values = functional.leaky_relu(values, leak)
        values = functional.linear(values, weights[name], weights[f"{name}_bias"])
    if shape.duelling:
        return values[:, :1] + values[:, 1:] - values[:, 1:].mean(dim=1, keepdim=True)
    return values


@settings(max_examples=15)
@given(
    st.sampled_from(["sparse", "convolutional"]),
    st.lists(st.integers(1, 90), min_size=1, max_size=3),
    st.booleans(),
    st.sampled_from([0.0, 0.9]),
    st.integers(0, 1000),
)
def test_outputs_gradients_and_adam_steps_equal_torchs(kind, hidden, duelling, momentum, seed):
    generator = np.random.default_rng(seed)
    shape = NetworkSettings(kind=kind, hidden=hidden, duelling=duelling)
    is_sparse = kind == "sparse"
    encoder = Encoder((30,), Sparse.from_dense) if is_sparse else Encoder((2, 6, 6), np.asarray)
    network = Network.fresh(shape, encoder, 4, generator)
    leaves = {name: torch.tensor(w, requires_grad=True) for name, w in network.weights.items()}
    ours = Optimiser(network, 1e-2, momentum)
    theirs = torch.optim.Adam(leaves.values(), 1e-2, (momentum, 0.99))
    for _ in range(3):
        size = (9, *encoder.shape)
        inputs = generator.standard_normal(size, np.float32) * (generator.random(size) < 0.4)
        slopes = generator.standard_normal((9, 4), np.float32)
        forward, expected = (
            network.forward(inputs),
            torch_outputs(shape, leaves, torch.tensor(inputs)),
        )
        assert np.allclose(forward.outputs, expected.detach(), atol=1e-3)
        theirs.zero_grad()
        expected.backward(torch.tensor(slopes))
        theirs.step()
        ours.step(forward, slopes)
        for name, mean in network.named(ours.mean).items():
            state, weight = theirs.state[leaves[name]], network.weights[name]
            assert np.allclose(mean, state["exp_avg"], atol=1e-4)
            # Where the gradient all but vanishes, rounding decides the step.
            clear = state["exp_avg_sq"].numpy() > 1e-9
            assert np.allclose(weight[clear], leaves[name].detach().numpy()[clear], atol=1e-4)
            weight[:] = leaves[name].detach().numpy()


def test_a_scaled_network_scales_its_outputs():
    generator, encoder = np.random.default_rng(0), Encoder((5,), Sparse.from_dense)
    network = Network.fresh(NetworkSettings(), encoder, 3, generator)
    network.flat += 0.1
    inputs = generator.random((4, 5), np.float32)
    assert network.scaled(0.3).scores(inputs) == pytest.approx(0.3 * network.scores(inputs), 1e-4)
