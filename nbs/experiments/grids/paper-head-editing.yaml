# Tanneru et al. (2024): accuracy and faithfulness after editing attention heads, on each data set.
experiment: head_editing
profile: paper
grid:
  data: [aqua, logiqa, truthfulqa]
show: {metric: [accuracy, area, own_gain], part: test, versus: ""}
