# GRPO from a model that was taught only the form of a reply, with true rewards and with the same rewards shuffled.
experiment: steer
profile: cpu
parameters:
  data: buyers
  methods: [grpo]
  held_out_share: 0
  max_test: 192
  control_items: 96
  curve_items: 0
  trace_items: 0
  max_new_tokens: 24
  sft_learning_rate: 1e-3
  sft_batch_size: 6
  sft_epochs: 0.5
  grpo_start: sft_shuffled
  grpo_learning_rate: 2e-4
  grpo_kl_weight: 0.15
  grpo_batches: 40
  grpo_prompts: 6
  grpo_group_size: 8
  grpo_temperature: 1
  micro_batch: 48
grid:
  rewards: [correct, shuffled]
seeds: [0, 1, 2]
show: {metric: accuracy, method: grpo, test: questions, condition: [start, steered, swapped]}
baseline: {condition: start}
columns: [condition]
