"""Speed baseline: an untrained `BasicUNet` with `SlidingWindowInferer`. Arguments: INPUT OUTPUT."""

import sys
from pathlib import Path

import numpy as np
import torch
from monai.inferers import SlidingWindowInferer
from monai.networks.nets import BasicUNet
from PIL import Image

network = BasicUNet(spatial_dims=2, in_channels=1, out_channels=1).eval()
inferer = SlidingWindowInferer((128, 128), sw_batch_size=4, overlap=0.25)
input_directory, output_directory = sys.argv[1:]
for path in sorted(Path(input_directory).iterdir()):
    image = torch.from_numpy(np.asarray(Image.open(path).convert("L"), np.float32) / 255)
    with torch.inference_mode():
        mask = inferer(image[None, None], network)[0, 0] > 0
    Image.fromarray(mask.numpy()).save(Path(output_directory, f"{path.stem}.png"), compress_level=1)
