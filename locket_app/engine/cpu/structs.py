"""The C structs through which Python gives the kernel its work, and the sizes that both know.

An `_ADDRESS` points into memory that the caller keeps alive. It is 0 for something that is absent.
"""

import numpy as np

BLOCK_SIZE = 64  # input features that share a scale, as in bitsandbytes' NF4
PANEL_WIDTH = 16  # output features whose weights are stored together, one in each SIMD lane
SCALE_BYTES = 4 * PANEL_WIDTH  # the float32 scales that precede each block of packed weights
KV_BLOCK_TOKENS = 64
MAX_HEAD_DIM = 256
WIDE_LANES = 64  # `vector_times_matrix` reads this many elements from each row of its matrix

# The 16 values of NF4, from the QLoRA paper.
NF4_LEVELS = np.array(
    [
        -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
        0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
    ],
    dtype=np.float32,
)  # fmt: skip

# A block's 64 products must add up within an int32, so the two maxima have 25 bits between them.
MAX_NF4_LEVEL = 2**12 - 1
MAX_INPUT_LEVEL = 2**13 - 1

_ADDRESS = np.int64
_INT = np.int64
_FLOAT = np.float32

# A frozen linear layer. `packing` describes its weights.
LINEAR = np.dtype(
    [
        ("weights", _ADDRESS),
        ("bits", _INT),  # 4 for NF4, or 8
        ("bias", _ADDRESS),
        ("in_features", _INT),
        ("out_features", _INT),
    ]
)

# One adapter's update to one linear layer. Its rank is 0 if it has none.
LORA = np.dtype(
    [
        ("lora_a", _ADDRESS),  # [rank, in_features]
        ("lora_b", _ADDRESS),  # [rank, out_features], and then `WIDE_LANES` spare elements
        ("rank", _INT),
        ("scaling", _FLOAT),
    ],
    align=True,
)

# The order of each decoder layer's entries, in the arrays of `LINEAR` and of `LORA`.
PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
MAX_MERGED_LINEARS = 3  # q, k and v take the same input, so they run together

# The rest of a decoder layer. The fields are those of `DecoderLayer`, with each norm's weight.
LAYER = np.dtype(
    [
        ("input_layernorm", _ADDRESS),
        ("q_norm", _ADDRESS),
        ("k_norm", _ADDRESS),
        ("post_attention_layernorm", _ADDRESS),
        ("pre_feedforward_layernorm", _ADDRESS),
        ("post_feedforward_layernorm", _ADDRESS),
        ("sliding_window", _INT),
        ("scaling", _FLOAT),
        ("attn_logit_softcapping", _FLOAT),
    ]
)

# One token of the batch.
TOKEN = np.dtype(
    [
        ("position", _INT),
        ("block_table", _ADDRESS),  # the addresses of the blocks of its sequence's KV cache
        ("loras", _ADDRESS),  # its adapter's `LORA` for each linear layer
    ]
)

# One call of the kernel. It runs the decoder layers, if there are any, and then the last `LINEAR`.
BATCH = np.dtype(
    [
        ("claimed_tasks", _INT),
        ("finished_tasks", _INT),
        ("_rest_of_cache_line", _INT, 6),  # or each count would evict the fields below
        # The model:
        ("linears", _ADDRESS),
        ("layers", _ADDRESS),
        ("num_layers", _INT),
        ("norm", _ADDRESS),
        ("hidden_size", _INT),
        ("intermediate_size", _INT),
        ("num_heads", _INT),
        ("num_kv_heads", _INT),
        ("head_dim", _INT),
        ("uses_gelu", _INT),  # in place of SiLU
        # The batch:
        ("tokens", _ADDRESS),
        ("num_tokens", _INT),
        ("num_outputs", _INT),  # only this many of the first tokens get an output
        ("max_rank", _INT),
        ("cos", _ADDRESS),  # [num_tokens, head_dim]
        ("sin", _ADDRESS),
        ("hidden_states", _ADDRESS),  # [num_tokens, hidden_size]
        ("outputs", _ADDRESS),
        # Working memory, for the linear layers that are running:
        ("inputs", _ADDRESS),  # [num_tokens, in_features]
        ("input_levels", _ADDRESS),  # int16, [num_blocks, num_tokens, BLOCK_SIZE]
        ("input_scales", _ADDRESS),  # [num_blocks, num_tokens]
        ("lora_states", _ADDRESS),  # [num_tokens, MAX_MERGED_LINEARS, max_rank]
        ("projected", _ADDRESS),  # [num_tokens, the sum of their out_features]
        ("rms_norm_eps", _FLOAT),
    ],
    align=True,
)
