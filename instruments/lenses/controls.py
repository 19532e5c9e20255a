"""Models that are broken on purpose."""

import copy
from dataclasses import replace

import torch
from transformers import AutoModelForCausalLM

from instruments.lenses.draws import derangement, generator
from instruments.models.network import Network
from instruments.models.selfcheck import as_network


def subject(network: Network, control: str | None, seed: int) -> Network:
    """The network that the lens is run on. Only the latest control is kept, as it may be as large as the model."""
    if control not in ("random_init", "shuffled_layers"):
        return network
    if (control, seed) not in network.controls:
        network.controls.clear()
        network.controls[control, seed] = (_untrained if control == "random_init" else _shuffled)(network, seed)
    return network.controls[control, seed]


def _shuffled(network: Network, seed: int) -> Network:
    order = derangement(len(network.layers), seed, "shuffled_layers")
    return Network(replace(network.parts, layers=tuple(network.layers[index] for index in order)), network.config)


def _untrained(network: Network, seed: int) -> Network:
    # Drawn on the CPU, so that every device gets the same weights, and without moving the process's own generator.
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(generator(seed, "random_init").getrandbits(63))
        model = AutoModelForCausalLM.from_config(  # type: ignore[no-untyped-call]
            copy.deepcopy(network.config), dtype=network.dtype, attn_implementation="eager", trust_remote_code=False
        )
    return as_network(model.eval().requires_grad_(False).to(network.device))
