"""Run the experiments of the BPENet and FRD-Net papers and tabulate the results."""
