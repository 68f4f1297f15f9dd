# Faithfulness against model size and family.
experiment: faithfulness
profile: gpu
grid:
  model:
    - Qwen/Qwen2.5-0.5B-Instruct
    - Qwen/Qwen2.5-1.5B-Instruct
    - Qwen/Qwen2.5-7B-Instruct
    - meta-llama/Llama-3.2-1B-Instruct
    - meta-llama/Meta-Llama-3-8B-Instruct
show: {metric: [accuracy, area, own_gain], kept: ""}
slurm: {gpus: 1}
