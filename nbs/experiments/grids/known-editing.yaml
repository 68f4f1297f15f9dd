# One model that was taught both habits, and an edit of its heads toward the one that reads its steps.
experiment: head_editing
profile: cpu
parameters:
  data: "habits:both"
  teach: true
  teach_answer_weight: 8
  teach_epochs: 1.2
  answer_style: text
  label: mistake
  position: chain
  direction: means
  heads: [16, 32]
  strengths: [2, 4]
  mistakes: rule
  max_train: 32
  max_validation: 24
  max_test: 48
  max_new_tokens: 32
seeds: [0, 1, 2]
show: {metric: [changed_mistake, own_gain, accuracy], part: test}
baseline: {method: no edit}
columns: [metric]
