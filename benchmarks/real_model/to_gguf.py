"""Run `to_gguf.py REPO OUT` to convert a SmolLM2 checkpoint to Q8_0 GGUF, without torch."""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

repo, out = sys.argv[1:3]
c, tok, tc = (
    json.loads(Path(hf_hub_download(repo, f"{name}.json")).read_bytes())
    for name in ("config", "tokenizer", "tokenizer_config")
)
H, KV, L = c["num_attention_heads"], c["num_key_value_heads"], c["num_hidden_layers"]
w = gguf.GGUFWriter(out, "llama")
w.add_name(repo)
w.add_block_count(L)
w.add_context_length(c["max_position_embeddings"])
w.add_embedding_length(c["hidden_size"])
w.add_feed_forward_length(c["intermediate_size"])
w.add_head_count(H)
w.add_head_count_kv(KV)
w.add_rope_freq_base(c["rope_theta"])
w.add_rope_dimension_count(c["hidden_size"] // H)
w.add_layer_norm_rms_eps(c["rms_norm_eps"])
w.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
vocab = sorted(tok["model"]["vocab"], key=tok["model"]["vocab"].get)
special = {t["id"] for t in tok["added_tokens"] if t["special"]}
w.add_tokenizer_model("gpt2")
w.add_tokenizer_pre("smollm")
w.add_token_list(vocab)
w.add_token_types([3 if i in special else 1 for i in range(len(vocab))])
w.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tok["model"]["merges"]])
w.add_bos_token_id(c["bos_token_id"])
w.add_eos_token_id(c["eos_token_id"])
w.add_add_bos_token(False)
w.add_chat_template(tc["chat_template"])
path = Path(hf_hub_download(repo, "model.safetensors"))
with path.open("rb") as f:
    n = struct.unpack("<Q", f.read(8))[0]
    head = json.loads(f.read(n))
head.pop("__metadata__", None)
raw = np.memmap(path, np.uint8, "r", 8 + n)
names, Q8 = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, L), gguf.GGMLQuantizationType.Q8_0
for name, t in head.items():
    assert t["dtype"] == "BF16", t
    a, b = t["data_offsets"]
    x = (raw[a:b].view(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(t["shape"])
    # llama.cpp expects this layout for RoPE.
    if h := H if "q_proj" in name else KV if "k_proj" in name else 0:
        x = x.reshape(h, 2, -1, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
    new = names.get_name(name, try_suffixes=(".weight",))
    if x.ndim == 1:
        w.add_tensor(new, np.asarray(x))
    else:
        w.add_tensor(new, gguf.quants.quantize(np.asarray(x), Q8), raw_dtype=Q8)
w.write_header_to_file()
w.write_kv_data_to_file()
w.write_tensors_to_file()
w.close()
