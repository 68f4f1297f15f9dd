# Zhang et al. (2025) guess that synthetic traces lose to plain fine-tuning because they dilute the answer.
# Each point changes one setting. A teacher with fewer tokens is asked to keep to them, and a trace that runs over is
# dropped, so its student may have fewer items; each run's page has the counts.
experiment: steer
profile: gpu
parameters: {data: valueprism, methods: [sft, sft_synthetic], trace_items: 0, curve_items: 0}
grid:
  traces:
    as they come: {answer_weight: 1}
    answer weight 10: {answer_weight: 10}
    answer weight 50: {answer_weight: 50}
    at most 48 tokens: {teacher_tokens: 48}
    at most 96 tokens: {teacher_tokens: 96}
    temperature 0.2: {temperature: 0.2}
    temperature 1: {temperature: 1}
    focused prompt: {teacher_prompt: focused}
    specific prompt: {teacher_prompt: specific}
seeds: [0, 1, 2]
show: {metric: accuracy, condition: steered, test: questions, group: ""}
baseline: {method: sft, traces: as they come}
slurm: {gpus: 1}
