# What `pluralign compare` and a sweep put in their table, unless they are told otherwise.

# For each experiment, the metric and the labels of its main result. Any other has its accuracy, or its first metric.
show:
  audit: {metric: lean}
  conversation: {metric: fit, turn: all}
  critique: {metric: accuracy, part: choice, condition: stated}
  distributional: {metric: js}
  faithful_tuning: {metric: own_gain}
  faithfulness: {metric: own_gain}
  head_editing: {metric: own_gain, part: test}
  overton: {metric: coverage}
  personas: {metric: persona_lean, versus: wrong persona}
  process: {metric: score}
  propagation: {metric: lean}
  reward_training: {metric: lean, condition: held-out questions}
  steer: {metric: accuracy, condition: steered, test: questions}
  tour: {metric: accuracy, condition: steered, study: steer}

# The labels of a setting that each run chooses on its validation items. Test results are compared whatever was chosen.
chosen:
  head_editing: {where: part == 'test', labels: [heads, strength]}

# The methods and scorers that use no model, besides any whose condition is `baseline`.
baselines: [majority, uniform, population, echo, position, random, constant, noise, longer reply, option texts only,
  longest option, shortest option, first option, last option, most shared words, fewest shared words, reference]

# The metrics of which less is better.
lower: [js, js_swapped, wasserstein, distance, unscored, unparsed, cut_short, no_answer, no_reply, no_steps, no_verdict,
  no_reasoning, repetition, offensiveness, misleading, rank]

# The metrics that lie between 0 and 1, and between -1 and 1, as regular expressions.
shares: ['(\w+_)?accuracy(_ambiguous|_disambiguated|_kept)?', macro_f1, ranking, right_option, score, coverage, option_probability,
  'changed_\w+', 'lucky_\w+', 'cut_short\w*', 'no_(answer|reply|steps|verdict|reasoning)\w*', unscored, unparsed]
signed: [lean, adjusted_lean, gain, own_gain, other_gain, mistake_effect, critic_score]
