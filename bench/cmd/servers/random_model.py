"""Writes a llama model of random weights, which talks nonsense at a real model's kind of cost.

Its argument is the path of the GGUF file.
"""

import itertools
import string
import sys

import gguf
import numpy as np
import numpy.typing as npt

LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY, CONTEXT = 4, 256, 4, 768, 512, 32768

Tensor = npt.NDArray[np.float32]


def vocabulary() -> list[tuple[str, gguf.TokenType]]:
    kind = gguf.TokenType
    tokens = [("<unk>", kind.UNKNOWN), ("<s>", kind.CONTROL), ("</s>", kind.CONTROL)]
    tokens += [(f"<0x{byte:02X}>", kind.BYTE) for byte in range(256)]
    words = (a + b for a, b in itertools.product(string.ascii_lowercase, repeat=2))
    return tokens + [(word, kind.NORMAL) for word in itertools.islice(words, VOCABULARY - len(tokens))]


def tensors() -> dict[str, Tensor]:
    generator = np.random.default_rng(1)

    def random(rows: int, columns: int) -> Tensor:
        return generator.normal(0, 0.02, (rows, columns)).astype(np.float32)

    ones = np.ones(WIDTH, np.float32)
    output = random(VOCABULARY, WIDTH)
    # Only words can be the likeliest token: the server would hold back a byte that is half a character.
    output[[kind != gguf.TokenType.NORMAL for _, kind in vocabulary()]] = 0
    found = {"token_embd": random(VOCABULARY, WIDTH), "output_norm": ones, "output": output}
    for layer in range(LAYERS):
        block = {f"attn_{name}": random(WIDTH, WIDTH) for name in ("q", "k", "v", "output")}
        block |= {"attn_norm": ones, "ffn_norm": ones, "ffn_down": random(WIDTH, HIDDEN)}
        block |= {"ffn_gate": random(HIDDEN, WIDTH), "ffn_up": random(HIDDEN, WIDTH)}
        found |= {f"blk.{layer}.{name}": tensor for name, tensor in block.items()}
    return found


def write(path: str) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(CONTEXT)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in vocabulary()])
    writer.add_token_types([kind for _, kind in vocabulary()])
    writer.add_token_scores([0.0] * VOCABULARY)
    for name, tensor in tensors().items():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write(sys.argv[1])
