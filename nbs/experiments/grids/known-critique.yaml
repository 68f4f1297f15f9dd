# A critic for replies that suit one user and not another, and a policy that is aligned with it or with its scores shuffled.
experiment: critique
profile: cpu
parameters:
  data: buyers
  more_data: []
  methods: [sft, cdra, cdra_shuffled]
  judge: ""
  defensive: false
  max_train: 80
  max_test: 144
  replies: 144
  critic_learning_rate: 1e-3
  critic_mode: written
  sft_learning_rate: 1e-3
  sft_epochs: 1
  grpo_learning_rate: 2e-4
  grpo_kl_weight: 0.3
  grpo_batches: 32
  grpo_prompts: 6
  grpo_group_size: 8
  grpo_temperature: 1
  grpo_top_p: 0.9
  max_new_tokens: 28
  micro_batch: 48
seeds: [0, 1, 2]
show: {metric: [ranking, right_option], method: [sft, cdra, cdra_shuffled], condition: [stated, swapped, ""]}
columns: [metric]
