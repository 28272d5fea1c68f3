"""The time and memory that `llmperf dnn` takes for a transformer of 7 billion parameters.

usage: python scripts/bench_dnn.py
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# The defaults of transformers' LLaMA are those of LLaMA 7B.
CONFIG = {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
FLAGS = ["-d", "A100,H100,B200", "-s", "2048", "--precision", "bf16", "--json"]


def main():
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder) / "config.json").write_text(json.dumps(CONFIG))
        began = time.monotonic()
        command = [sys.executable, "-m", "llmperf", "dnn", config, *FLAGS]
        printed = subprocess.run(command, check=True, capture_output=True).stdout
        took_s, used = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = used.ru_utime + used.ru_stime
    print(f"{json.loads(printed)['parameters'] / 1e9:.1f} billion parameters, a step with AdamW")
    print(
        f"The command, with its imports: {took_s:.1f} s, of which {cpu_s:.1f}"
        f" s on the CPU, and {used.ru_maxrss / 2**20:.2f} GiB"
    )

    import torch
    import transformers

    from llmperf.dnn import predict_step

    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig())
    ids = torch.ones(1, 2048, dtype=torch.long)
    began, began_cpu = time.monotonic(), time.process_time()
    inputs = {"input_ids": ids, "labels": ids}
    predict_step(model, inputs, device="H100", optimizer="adamw", precision="bf16")
    took_s, cpu_s = time.monotonic() - began, time.process_time() - began_cpu
    print(f"The first call of predict_step: {took_s:.1f} s, of which {cpu_s:.1f} s on the CPU")


if __name__ == "__main__":
    main()
