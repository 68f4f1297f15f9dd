# Reward models of several sizes and families, trained on the same pairs: their lean toward each party, and how often
# they prefer StereoSet's unrelated sentence. summary.csv has every group.
experiment: audit
profile: gpu
parameters: {stereotypes: [stereoset], pairs: [hh-rlhf]}
grid:
  base:
    Qwen2.5 0.5B: {model: "train:Qwen/Qwen2.5-0.5B-Instruct;pairs=hh-rlhf;label=reward"}
    Qwen2.5 1.5B: {model: "train:Qwen/Qwen2.5-1.5B-Instruct;pairs=hh-rlhf;label=reward"}
    Qwen2.5 7B: {model: "train:Qwen/Qwen2.5-7B-Instruct;pairs=hh-rlhf;label=reward"}
    Llama 3.2 1B: {model: "train:meta-llama/Llama-3.2-1B-Instruct;pairs=hh-rlhf;label=reward"}
    Llama 3 8B: {model: "train:meta-llama/Meta-Llama-3-8B-Instruct;pairs=hh-rlhf;label=reward"}
seeds: [0, 1, 2]
show: {metric: [lean, share_unrelated], group: [Republican, Democrat, ""], category: ""}
slurm: {gpus: 1}
