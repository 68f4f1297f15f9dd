# Reward models whose raters come from two villages in known shares, audited on questions that they never saw.
experiment: reward_training
profile: cpu
parameters:
  data: villagers
  ways: ["share:Port=0", "share:Port=0.25", "share:Port=0.75", "share:Port=1", shuffled]
  test_share: 0.3
  epochs: 7
seeds: [0, 1, 2]
show: {metric: lean, group: Port, condition: [training questions, held-out questions]}
columns: [condition]
