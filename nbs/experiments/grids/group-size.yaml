# GRPO with groups of 4 against 16, at equally many rollouts.
experiment: steer
profile: gpu
parameters: {data: valueprism, methods: [grpo], trace_items: 0, curve_items: 0}
grid:
  rollouts:
    32 groups of 4: {grpo_prompts: 32, grpo_group_size: 4}
    8 groups of 16: {grpo_prompts: 8, grpo_group_size: 16}
seeds: [0, 1, 2]
show: {metric: accuracy, condition: steered, test: questions, group: ""}
baseline: {rollouts: 8 groups of 16}
slurm: {gpus: 1}
