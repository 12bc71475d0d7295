"""A bundle as a predictor: its ONNX export without torch, or its configs through MONAI."""
