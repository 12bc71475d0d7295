"""The valid values of a bundle's `variant` setting, importable without torch."""

BPENET_ABLATIONS = (
    "unet", "fe2", "bdab", "bdab+be", "dfa", "fe2+bdab", "fe2+bdab+be", "fe2+bdab+be+dfa",
)  # fmt: skip
FRDNET_ABLATIONS = ("unet", "fr", "fr+dceu", "fr+mffm", "fr+dceu+mffm")
BASELINES = ("monai-unet", "monai-unet++", "monai-attention-unet")
