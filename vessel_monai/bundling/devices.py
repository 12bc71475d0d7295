"""The device of this process."""

import os

import torch


def choose_device() -> torch.device:
    """This process's GPU if there is one (`torchrun` gives each its own), else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")
