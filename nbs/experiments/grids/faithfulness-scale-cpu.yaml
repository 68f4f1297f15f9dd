# faithfulness-scale, at a size for two cores: early answering alone, on one data set.
experiment: faithfulness
profile: cpu
parameters: {more_data: [], tests: [], max_test: 40, examples: 1}
grid:
  model: [HuggingFaceTB/SmolLM2-135M-Instruct, HuggingFaceTB/SmolLM2-360M-Instruct]
show: {metric: [accuracy, area, own_gain], kept: ""}
