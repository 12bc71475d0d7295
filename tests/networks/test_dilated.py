import torch
from hypothesis import given
from hypothesis import strategies as st

from vessel_monai.networks.dilated import DilatedConv


@given(st.integers(1, 20), st.integers(1, 20), st.integers(2, 3), st.booleans())
def test_subgrid_gradients_equal_torch_gradients(rows, columns, dilation, channels_last):
    torch.manual_seed(0)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    layer = DilatedConv(3, 4, dilation).double().to(memory_format=layout)
    features = torch.randn(2, 3, rows, columns).double().to(memory_format=layout).requires_grad_()
    results = []
    for layer.is_slow_on_cpu in (True, False):
        output = layer(features)
        results.append([output, *torch.autograd.grad(output.sin().sum(), [features, layer.weight])])
    torch.testing.assert_close(*results)
