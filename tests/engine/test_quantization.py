"""The CPU's weight formats, against bitsandbytes and float32."""

import pytest
import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from bitsandbytes.nn import Linear4bit

from locket_app.engine.base_lm import load_base
from locket_app.engine.cpu.nf4 import round_to_nf4
from locket_app.engine.int8_training import RotatedInt8Linear
from locket_app.engine.quantization import fastest_training_storage

needs_avx2 = pytest.mark.skipif(fastest_training_storage() == "float32", reason="needs AVX2")


def frozen_linear(in_features, out_features):
    return torch.nn.Linear(in_features, out_features).requires_grad_(False)


def relative_error(actual, expected):
    return (actual - expected).norm() / expected.norm()


@pytest.mark.parametrize("shape", [(320, 960), (50, 34), (1, 64)])
def test_nf4_rounding_equals_that_of_bitsandbytes(shape):
    torch.manual_seed(0)
    weight = (torch.randn(shape) * torch.rand(shape[0], 1)).bfloat16()
    weight[-1, :40] = 0
    packed, state = quantize_4bit(weight.float(), quant_type="nf4", compress_statistics=True)
    assert torch.equal(round_to_nf4(weight), dequantize_4bit(packed, state).view(shape))


def test_the_cpu_formats_hold_the_same_weights_as_bitsandbytes(tiny_ref):
    def load_up_proj(weight_format):
        return load_base(tiny_ref, weight_format).model.model.layers[0].mlp.up_proj

    nf4_layer = load_up_proj("nf4")
    assert isinstance(nf4_layer, Linear4bit)
    expected = dequantize_4bit(nf4_layer.weight.data, nf4_layer.weight.quant_state).float()
    assert relative_error(load_up_proj("float32").weight, expected) < 0.01

    packed_layer = load_up_proj("auto")
    packed_weight = packed_layer(torch.eye(packed_layer.in_features)).T
    assert relative_error(packed_weight, expected) < 0.01


@needs_avx2
@pytest.mark.parametrize(("in_features", "out_features"), [(256, 64), (80, 7), (33, 50)])
def test_a_training_layer_keeps_outputs_and_gradients_close_despite_an_outlier(
    in_features, out_features
):
    torch.manual_seed(0)
    float_layer = frozen_linear(in_features, out_features)
    inputs = torch.randn(2, 9, in_features)
    output_gradient = torch.randn(2, 9, out_features)
    inputs[..., 3] *= 20  # an outlier channel
    inputs[0, 0] = 0  # a row with no scale of its own
    inputs.requires_grad_()

    expected = float_layer(inputs)
    actual = RotatedInt8Linear(float_layer.weight, float_layer.bias)(inputs)
    assert relative_error(actual, expected) < 0.03

    (expected_gradient,) = torch.autograd.grad(expected, inputs, output_gradient)
    (actual_gradient,) = torch.autograd.grad(actual, inputs, output_gradient)
    assert relative_error(actual_gradient, expected_gradient) < 0.03
