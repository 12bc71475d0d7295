"""Loading of weights, with errors that name the cause."""

import pickle
from pathlib import Path

import torch

from vessel_monai.core.errors import ModelError


def load_weights(network: torch.nn.Module, path: str | Path) -> torch.nn.Module:
    """Every weight must be there and fit. No pickled code is run."""
    if not Path(path).is_file():
        raise ModelError(f"there are no weights at {path}")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, KeyError, IndexError) as error:
        raise ModelError(f"{path} is damaged, or holds more than plain tensors") from error
    try:
        network.load_state_dict(state)
    except (RuntimeError, TypeError) as error:
        detail = str(error).splitlines()[:2][-1].strip()[:200]
        raise ModelError(f"the weights in {path} do not fit the network: {detail}") from error
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise ModelError(f"some weights in {path} are not finite numbers")
    return network
