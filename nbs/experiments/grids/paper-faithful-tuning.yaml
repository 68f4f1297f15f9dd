# Tanneru et al. (2024): accuracy and faithfulness with examples and with fine-tuning, on each data set.
experiment: faithful_tuning
profile: paper
seeds: [0, 1, 2]
show: {metric: [accuracy, area, own_gain], versus: ""}
