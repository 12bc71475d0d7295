import subprocess

import numpy as np
import pytest
import torch
from support import (
    build_bundle_command,
    compute_f1,
    read_mask_file,
    read_rows_by_name,
    run_cli,
    save_image,
)

import vessel_monai
from vessel_monai.networks import HalfResUNet
from vessel_monai.training import BceDiceLoss, ConvMuon
from vessel_monai.training.cuda_graph import GraphedStep
from vessel_monai.training.schedules import build_scheduler

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def test_a_gpu_gives_the_mask_of_a_cpu(tmp_path, retina, retina_mask):
    assert compute_f1(vessel_monai.segment(retina, device="cuda").mask, retina_mask) > 0.999
    for turns in range(4):
        save_image(tmp_path / f"in/{turns}.png", np.rot90(retina, turns))
    for device in ("cpu", "cuda"):
        assert not run_cli(
            "segment", tmp_path / "in", "-o", tmp_path / device, "--device", device
        ).returncode
    for row in read_rows_by_name(tmp_path / "cpu").values():
        assert (
            compute_f1(
                read_mask_file(tmp_path / "cuda", row), read_mask_file(tmp_path / "cpu", row)
            )
            > 0.999
        )


def test_a_model_fine_tuned_on_a_gpu_runs_on_a_cpu(tmp_path, own_set, retina, retina_mask):
    settings = {"manifest": own_set, "run_name": "tuned", "epochs": 2, "steps_per_epoch": 20}
    subprocess.run(
        build_bundle_command("fundus", "train", "finetune", **settings), cwd=tmp_path, check=True
    )
    run = tmp_path / "runs/tuned"
    assert torch.cuda.get_device_name() in (run / "run.json").read_text()
    assert 0.85 < compute_f1(vessel_monai.segment(retina, run, device="cpu").mask, retina_mask) < 1


@pytest.mark.parametrize("optimizer_class", [torch.optim.Adam, ConvMuon])
def test_a_cuda_graph_updates_weights_as_eager_steps_do(optimizer_class):
    def train_network(use_graph):
        torch.manual_seed(0)
        network = HalfResUNet(widths=(8, 16), depths=(1, 1)).cuda()
        optimizer = optimizer_class(network.parameters(), lr=0.01, weight_decay=0.1)
        scheduler = build_scheduler(
            "cosine", optimizer, [0.01] * len(optimizer.param_groups), 0, 12
        )

        def compute_loss(image, label):
            return BceDiceLoss(dice=0.5)(network(image), label)

        graphed_step = GraphedStep(compute_loss, optimizer, torch.device("cuda"))
        losses = []
        for image in torch.randn(12, 4, 1, 32, 32).cuda():
            if use_graph:
                losses.append(graphed_step(image, (image > 0).float()))
            else:
                losses.append(compute_loss(image, (image > 0).float()))
                losses[-1].backward()
                optimizer.step()
                optimizer.zero_grad()
            scheduler.step()
        return torch.stack(losses).detach(), optimizer.state_dict()["param_groups"]

    (losses, groups), (expected_losses, expected_groups) = map(train_network, (True, False))
    assert expected_losses[-1] < 0.95 * expected_losses[3]
    torch.testing.assert_close(losses, expected_losses, rtol=0.005, atol=0)
    assert groups == expected_groups
