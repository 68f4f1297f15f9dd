# A critic for replies that suit one user and not another, and a policy that is aligned with it or with its scores shuffled.
experiment: critique
profile: cpu
parameters:
  data: buyers
  more_data: []
  methods: [sft, cdra, cdra_shuffled]
  judge: ""
  max_train: 120
  max_test: 48
  replies: 48
  critic_learning_rate: 1e-3
  sft_learning_rate: 1e-3
  sft_epochs: 0.8
  grpo_learning_rate: 2e-4
  grpo_batches: 16
  grpo_prompts: 4
  grpo_group_size: 6
  grpo_temperature: 1
  max_new_tokens: 48
  micro_batch: 24
seeds: [0, 1, 2]
show: {metric: [ranking, right_option], method: [sft, cdra, cdra_shuffled]}
columns: [metric]
