# A reward model that was told which step of a sum is wrong, beside one that was told only whether the answer is.
experiment: process
profile: cpu
parameters:
  data: tallies
  more_data: []
  max_train: 1600
  max_test: 200
  learning_rate: 1e-3
  epochs: 1
  micro_batch: 8
  solver_chains: 1600
  problem_data: tallies
  problems: 96
  samples: 4
  temperature: 1
  max_new_tokens: 48
seeds: [0, 1, 2]
show: {metric: score}
