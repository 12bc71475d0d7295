import monai.bundle
import numpy as np
import pytest
import torch
from support import compute_f1

from vessel_monai.core.errors import describe_error
from vessel_monai.core.resources import BUNDLES
from vessel_monai.core.variants import BASELINES, BPENET_ABLATIONS, FRDNET_ABLATIONS
from vessel_monai.inference.bundle import Bundle

# Five times the recipes' learning rate, so that overfitting takes fewer steps.
LEARNING_RATE = 0.05
MAX_STEPS = 100
MIN_F1 = 0.95
VARIANTS = [
    *(("bpenet", {"variant": name}) for name in (*BPENET_ABLATIONS, *BASELINES)),
    *(("frdnet", {"variant": name}) for name in (*FRDNET_ABLATIONS, BASELINES[0])),
    *(("frdnet", {"levels": levels}) for levels in (2, 4, 5)),
]


def has_trained(directory, steps):
    state = torch.load(directory / "models/model.pt")
    counts = {int(value) for name, value in state.items() if name.endswith("num_batches_tracked")}
    return steps in counts and all(value.isfinite().all() for value in state.values())


@pytest.fixture(scope="module")
def batch():
    """Two noisy 16 x 16 images of one dark vessel each, and their (vessel, boundary) labels.

    BDAB predicts at half resolution, so the labels consist of 2 x 2 blocks, which it can fit.
    """
    labels = np.zeros((2, 2, 8, 8))
    labels[0, 0, 1:4] = labels[1, 0, :, 4:7] = 1
    labels[0, 1, [1, 3]] = labels[1, 1, :, [4, 6]] = 1
    labels = np.kron(labels, np.ones((2, 2)))
    images = np.random.default_rng(0).normal(0.6 - 0.3 * labels[:, :1], 0.05)
    return torch.tensor(images).float(), torch.tensor(labels).float()


@pytest.mark.parametrize(("bundle", "settings"), VARIANTS, ids=str)
def test_every_ablation_and_baseline_overfits_one_batch(batch, bundle, settings):
    config_file = str(BUNDLES / bundle / "configs/train.json")
    parser = monai.bundle.create_workflow(
        config_file=config_file, device="cpu", width=4, learning_rate=LEARNING_RATE, **settings
    ).parser
    network, loss, optimizer = map(parser.get_parsed_content, ("network", "loss", "optimizer"))
    images, labels = batch
    if bundle == "frdnet":
        labels = labels[:, :1]

    for _ in range(MAX_STEPS):
        logits = network(images)
        scores = [
            compute_f1(logits[:, channel] > 0, labels[:, channel] > 0).item()
            for channel in range(logits.shape[1])
        ]
        if min(scores) >= MIN_F1:
            break
        optimizer.zero_grad()
        loss(logits, labels).backward()
        optimizer.step()
    assert len(scores) == (2 if "bdab" in settings.get("variant", "") else 1)
    assert min(scores) >= MIN_F1


def test_the_trainer_updates_a_variant_without_a_boundary_output(train):
    settings = {"variant": "monai-unet++", "width": 2, "max_size": 96, "hold_out": False}
    initial, trained = (
        torch.load(train("bpenet", **settings, learning_rate=rate) / "models/model.pt")
        for rate in (0.0, 0.01)
    )
    # A bias has no weight decay, so only a gradient can change it.
    name = "network.final_conv_0_4.bias"
    assert trained[name].isfinite().all()
    assert not torch.equal(trained[name], initial[name])


def test_other_contrasts_scales_bpenet_patches_about_their_mean(quick, tmp_path):
    def draw_batch(other_contrasts):
        parser = monai.bundle.create_workflow(
            config_file=str(BUNDLES / "bpenet/configs/train.json"),
            **quick | {"batch_size": 32, "max_size": 96, "other_contrasts": other_contrasts},
            **{"train#dataset#cache_dir": str(tmp_path)},
        ).parser
        return parser.get_parsed_content("train#dataset")()[0]["image"].flatten(1)

    plain, varied = draw_batch(False), draw_batch(True)
    factors = varied.std(1) / plain.std(1)
    torch.testing.assert_close(varied.mean(1), plain.mean(1))
    assert 0.39 < factors.min() < 0.7
    assert factors.max() < 1.21


@pytest.mark.parametrize(("bundle", "megabytes"), [("bpenet", 150), ("frdnet", 11)])
def test_the_paper_recipe_runs_at_the_published_width(train, bundle, megabytes):
    directory = train(bundle, "paper", steps_per_epoch=2, patch_size=128)
    assert has_trained(directory, steps=2)
    recipe = Bundle(directory).read_json("configs/train.json")
    assert recipe["optimizer"]["_target_"] == "torch.optim.Adam"
    assert (directory / "models/model.pt").stat().st_size > megabytes * 1e6


@pytest.mark.parametrize("bundle", ["fundus", "coronary", "bpenet", "frdnet"])
def test_every_bundle_fine_tunes(train, bundle):
    state = torch.load(train(bundle, "finetune", hold_out=False) / "models/model.pt")
    assert max(int(v) for name, v in state.items() if name.endswith("num_batches_tracked")) > 1000


@pytest.mark.parametrize(
    ("bundle", "manifest"), [("artery_vein", "HRF_AV"), ("optic_disc", "IDRiD_reduced")]
)
def test_artery_vein_and_disc_bundles_require_their_own_label_type(train, data, bundle, manifest):
    assert has_trained(train(bundle, manifest=manifest, dataset_dir=str(data)), steps=3)
    with pytest.raises(RuntimeError) as raised:
        train(bundle)
    assert "show vessels" in describe_error(raised.value)
