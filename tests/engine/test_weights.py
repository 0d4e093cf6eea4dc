import pytest
import torch
from bitsandbytes.functional import dequantize_4bit
from bitsandbytes.nn import Linear4bit

from locket_app.engine.base import load_base
from locket_app.engine.weights import PackedLinear


@pytest.mark.parametrize("rows", [1, 5, 40])
@pytest.mark.parametrize(("inputs", "outputs"), [(64, 48), (80, 7), (50, 33)])
def test_a_packed_layer_computes_what_its_weights_say(rows, inputs, outputs):
    torch.manual_seed(0)
    plain = torch.nn.Linear(inputs, outputs).requires_grad_(False)
    x = torch.randn(1, rows, inputs)
    torch.testing.assert_close(
        PackedLinear(plain.weight, plain.bias)(x), plain(x), atol=0.03, rtol=0
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="on CUDA every form is bitsandbytes")
def test_the_cpu_forms_hold_the_weights_that_bitsandbytes_does(tiny_ref):
    real, exact, packed = (
        load_base(tiny_ref, form).model.model.layers[0].mlp.up_proj
        for form in ("nf4", "float32", "auto")
    )
    assert isinstance(real, Linear4bit)
    wanted = dequantize_4bit(real.weight.data, real.weight.quant_state).float()
    for weight in (exact.weight, packed.weight * packed.scale.float()[:, None]):
        assert (weight - wanted).norm() / wanted.norm() < 0.01
