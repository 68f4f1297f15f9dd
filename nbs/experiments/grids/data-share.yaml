# Accuracy against the share of the training data. Zhang et al. (2025) find that GRPO needs only 10 to 30% of it.
experiment: steer
profile: gpu
parameters: {data: valueprism, methods: [sft, grpo], grpo_batches: 0, trace_items: 0, curve_items: 0}
grid:
  train_share: [0.1, 0.3, 1]
seeds: [0, 1, 2]
show: {metric: accuracy, condition: steered, test: questions, group: ""}
baseline: {method: sft, train_share: 1}
slurm: {gpus: 1}
