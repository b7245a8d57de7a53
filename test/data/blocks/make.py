"""Writes blocks.bin beside itself: random blocks of each stored type, and the gguf package's values.

Each type, in the order of takt_stored.h, has the blocks of 768 values and then those values in fp32.
"""

from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, dequantize

TYPES = "F32 BF16 F16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS"
VALUES = 768


def draw_block(random: np.random.Generator, kind: GGMLQuantizationType, tiny: bool) -> bytes:
    """Any bytes whose values are finite. `tiny` clears what may be an fp16 exponent, for denormals."""
    while True:
        block = random.integers(0, 256, GGML_QUANT_SIZES[kind][1], dtype=np.uint8)
        block[1::2] &= 0x83 if tiny else 0xFF
        if np.isfinite(dequantize(block, kind)).all():
            return block.tobytes()


def main() -> None:
    random = np.random.default_rng(1)
    with Path(__file__).with_name("blocks.bin").open("wb") as file, np.errstate(all="ignore"):
        for name in TYPES.split():
            kind = GGMLQuantizationType[name]
            count = VALUES // GGML_QUANT_SIZES[kind][0]
            blocks = b"".join(draw_block(random, kind, i % 8 == 2) for i in range(count))
            file.write(blocks + dequantize(np.frombuffer(blocks, np.uint8), kind).tobytes())


if __name__ == "__main__":
    main()
