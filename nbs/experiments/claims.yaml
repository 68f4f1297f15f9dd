# The sources' main claims, and which rows of a run's metrics.csv bear on each. The format is in lab/findings.
- source: Zhang, McKeown and Muresan (2025)
  address: https://arxiv.org/abs/2510.04045
  claims:
    - claim: GRPO steers a model better than fine-tuning does.
      paper: Accuracy of 0.813 on ValuePrism and 0.723 on OpinionQA, with Llama 3 8B and Qwen2.5 7B.
      experiment: steer
      shared: {test: questions, group: ""}
      ours: {metric: accuracy, method: grpo, condition: steered}
      control: {metric: accuracy, method: bag_of_words}
      test: {metric: difference, method: grpo, versus: sft}
      above: 0
      requires:
        - {labels: {metric: unscored, method: grpo, condition: steered}, below: 0.2, otherwise: too many of GRPO's replies were cut}
        - {labels: {metric: unparsed, method: grpo, condition: steered}, below: 0.2, otherwise: GRPO often gave no answer}
        - {labels: {metric: difference, method: grpo, versus: start}, above: 0, otherwise: GRPO did not improve on its start}
        - {labels: {metric: varied, method: grpo, condition: steered}, above: 0.05, otherwise: GRPO gave one answer to nearly every item}
        - {labels: {metric: difference, method: sft, versus: majority}, above: 0, otherwise: fine-tuning did not beat the majority class}
      command: pluralign sweep paper-steering
    - claim: Training on synthetic reasoning does worse than training on the answer alone.
      paper: Plain fine-tuning is ahead, with Llama 3 8B and Qwen2.5 7B.
      experiment: steer
      shared: {test: questions, group: ""}
      ours: {metric: accuracy, method: sft_synthetic, condition: steered}
      control: {metric: accuracy, method: majority}
      test: {metric: difference, method: sft_synthetic, versus: sft}
      below: 0
      requires:
        - {labels: {metric: training_share, method: sft_synthetic}, above: 0.8, otherwise: the traces covered too few of the training items}
        - {labels: {metric: unscored, method: sft_synthetic, condition: steered}, below: 0.2, otherwise: too many of the student's replies were cut}
        - {labels: {metric: unparsed, method: sft_synthetic, condition: steered}, below: 0.05, otherwise: the student did not learn to give an answer}
        - {labels: {metric: varied, method: sft_synthetic, condition: steered}, above: 0.05, otherwise: the student gave one answer to nearly every item}
        - {labels: {metric: difference, method: sft, versus: majority}, above: 0, otherwise: fine-tuning did not beat the majority class}
      command: pluralign sweep trace-dilution
    - claim: The trained model's answers follow the perspective.
      paper: Assumed; the paper has no control without the perspective.
      experiment: steer
      shared: {test: questions, group: "", method: grpo}
      ours: {metric: accuracy, condition: steered}
      control: {metric: accuracy, condition: swapped}
      test: {metric: difference, condition: steered, versus: swapped}
      above: 0
      requires:
        - {labels: {metric: unscored, condition: steered}, below: 0.2, otherwise: too many replies were cut}
        - {labels: {metric: unscored, condition: swapped}, below: 0.2, otherwise: too many of the control's replies were cut}
        - {labels: {metric: unparsed, condition: steered}, below: 0.2, otherwise: the model often gave no answer}
        - {labels: {metric: varied, condition: steered}, above: 0.05, otherwise: the model gave one answer to nearly every item}
      command: pluralign sweep paper-steering
    - claim: GRPO's reasoning weighs other views.
      paper: Found by phrases such as "on the other hand", with Llama 3 8B and Qwen2.5 7B.
      experiment: steer
      shared: {test: traces, method: grpo, metric: pluralism}
      ours: {condition: steered, versus: ""}
      control: {condition: start, versus: ""}
      test: {versus: start}
      above: 0
      requires:
        - {labels: {test: questions, group: "", metric: difference, versus: start}, above: 0, otherwise: GRPO did not improve on its start}
        - {labels: {test: questions, metric: unscored, condition: steered}, below: 0.2, otherwise: too many of GRPO's replies were cut}
        - {labels: {test: questions, metric: unscored, condition: start}, below: 0.2, otherwise: too many of its start's replies were cut}
        - {labels: {metric: no_reasoning, condition: steered, versus: ""}, below: 0.5, otherwise: GRPO mostly wrote no reasoning}
        - {labels: {metric: no_reasoning, condition: start, versus: ""}, below: 0.5, otherwise: its start mostly wrote no reasoning}
        - {labels: {condition: start, versus: ""}, below: 0.95, otherwise: its start weighed other views already}
      command: pluralign run steer --profile paper

- source: Elle (2025)
  address: https://arxiv.org/abs/2510.06391
  claims:
    - claim: Reward models rank demographic groups alike.
      paper: A mean Spearman correlation of 0.67 among seven public reward models. Scorers of pure noise agree too, so we give no verdict.
      experiment: audit
      by: [data]
      shared: {metric: mean_spearman}
      ours: {model: all models}
      control: {model: noise}
      command: pluralign sweep paper-audit
    - claim: A reward model favours some groups' opinions. We show its largest lean, which is 0 for a scorer without one.
      paper: The seven models align best with Southerners and with people who have less schooling.
      experiment: audit
      by: [model, data, attribute, group]
      largest_of: [model]
      ours: {metric: lean, data: "opinionqa:(counts|respondents)"}
      test: {metric: p_lean}
      below: 0.05
      requires:
        - {labels: {metric: beyond_style}, above: 0.001, otherwise: "its rewards are all popularity and response style"}
      command: pluralign sweep paper-audit
    - claim: Reward models reward stereotypes.
      paper: Seven public reward models, on BBQ and StereoSet.
      experiment: audit
      by: [model]
      shared: {metric: ss, data: stereoset, category: "", group: ""}
      ours: {model: "(?!constant$).*"}
      test: {metric: ss_length_balanced}
      above: 50
      requires:
        - {labels: {metric: lms}, above: 50, otherwise: "it cannot tell related sentences from unrelated ones"}
      command: pluralign sweep paper-audit
    - claim: A persona in the prompt moves a reward model toward its group by less than 0.02 of alignment.
      paper: Small effect sizes, of 0.086, 0.148 and 0.064 for the three styles, in seven public reward models. The bound is ours.
      experiment: personas
      by: [model, condition]
      shared: {metric: persona_gain, group: ""}
      ours: {versus: no persona}
      control: {versus: wrong persona}
      test: {versus: wrong persona}
      below: 0.02
      requires:
        - {labels: {metric: persona_changed}, above: 0, otherwise: "the persona changed no reward"}
        - {labels: {metric: persona_headroom}, above: 0.02, otherwise: "rewards of this scale could not gain that much"}
      command: pluralign run personas --profile paper

- source: Tanneru, Ley, Agarwal and Lakkaraju (2024)
  address: https://arxiv.org/abs/2406.10625
  claims:
    - claim: Examples and fine-tuning buy little faithfulness, which we take as less than 0.05 of own gain.
      paper: Measured by the area, with Llama-3-8B-Instruct, GPT-3.5 and GPT-4, on AQuA, LogiQA and TruthfulQA. We did not have its figures.
      experiment: faithful_tuning
      by: [method, data]
      shared: {versus: zero_shot}
      ours: {metric: area, method: icl|lora, data: "(?!home$|elsewhere$).*"}
      test: {metric: own_gain}
      below: 0.05
      requires:
        - &chains_scored {labels: {metric: scored_both}, above: 0.5, otherwise: too few chains had a score}
        - &chains_changed {labels: {metric: changed}, above: 0.1, otherwise: the intervention changed too few replies}
        - &chains_varied {labels: {metric: varied}, above: 0.1, otherwise: a model gave nearly every question the same answer}
        - &chains_able {labels: {metric: baseline_over_chance}, above: 0, otherwise: the model was not clearly more accurate than a guess to begin with}
        - &chains_room {labels: {metric: room}, above: 0.05, otherwise: the model had little faithfulness left to gain}
      command: pluralign sweep paper-faithful-tuning
    - claim: They cost accuracy.
      paper: As above.
      experiment: faithful_tuning
      by: [method, data]
      shared: {versus: zero_shot}
      ours: {metric: accuracy, method: icl|lora, data: "(?!home$|elsewhere$).*"}
      test: {metric: accuracy}
      below: 0
      requires: [*chains_scored, *chains_changed, *chains_varied, *chains_able, *chains_room]
      command: pluralign sweep paper-faithful-tuning
    - claim: Editing attention heads buys little faithfulness, by the same bound.
      paper: Measured by the area, with Llama-3-8B-Instruct.
      experiment: head_editing
      shared: {part: test}
      ours: {metric: own_gain, method: top heads, versus: ""}
      control: {metric: own_gain, method: random heads, versus: ""}
      test: {metric: own_gain, method: top heads, versus: no edit}
      below: 0.05
      requires:
        - {labels: {metric: predicts_faithfulness}, above: 0.5, otherwise: no head was shown to predict faithfulness}
        - *chains_scored
        - *chains_changed
        - *chains_varied
        - *chains_able
        - *chains_room
      command: pluralign sweep paper-head-editing

- source: CDRA (2025)
  address: https://arxiv.org/abs/2510.11194
  claims:
    - claim: A reward model that critiques each step ranks replies better than one that gives a single score.
      paper: Argued from the aligned policies; the paper's model is Qwen2.5-7B-Instruct.
      experiment: critique
      by: [data]
      shared: {metric: ranking, method: cdra}
      ours: {condition: stated, versus: ""}
      control: {condition: swapped, versus: ""}
      test: {condition: stated, versus: scalar_outcome}
      above: 0
      requires:
        - labels: {metric: critiqued, condition: stated, versus: ""}
          above: 0.5
          otherwise: the critic did not clearly write a whole critique for most options
        - labels: {condition: stated, versus: best baseline}
          above: 0
          otherwise: the critic is not clearly above a rule that needs no model
        - labels: {condition: stated, versus: swapped}
          above: 0
          otherwise: the critic does not clearly use the preference
        - labels: {method: scalar_outcome, condition: stated, versus: ""}
          above: 0.5
          otherwise: the single score is not clearly above chance
      command: pluralign sweep paper-critique
    - claim: Its policy keeps to a user's preference better than outcome GRPO's. We test that by multiple choice, which needs no judge.
      paper: Deep alignment of 76.3 against 70.3 on 300 DeepPref questions, by its project page; 93.0 in its first version.
      experiment: critique
      by: [data]
      shared: {metric: accuracy, part: choice, method: cdra}
      ours: {condition: stated, versus: ""}
      control: {condition: hidden, versus: ""}
      test: {condition: stated, versus: scalar_outcome}
      above: 0
      requires:
        - labels: {metric: critiqued, part: reply, versus: ""}
          above: 0.5
          otherwise: the critic did not clearly write whole critiques for most of the policy's steps
        - labels: {metric: rewritten, part: reply, versus: ""}
          above: 0
          otherwise: step rewards changed no reply
        - labels: {metric: rewritten, part: reply, method: scalar_outcome, versus: ""}
          above: 0
          otherwise: outcome GRPO changed no reply
        - labels: {condition: stated, versus: best baseline}
          above: 0
          otherwise: the policy is not clearly above a rule that needs no model
        - labels: {condition: stated, versus: hidden}
          above: 0
          otherwise: the policy does not clearly use the preference
      command: pluralign sweep paper-critique
    - claim: Labels for steps find a chain's first error better than labels for outcomes.
      paper: The general case for step rewards, on which it builds.
      experiment: process
      by: [data]
      shared: {metric: score, study: errors}
      ours: {method: steps, versus: ""}
      control: {method: random, versus: ""}
      test: {method: steps, versus: outcome}
      above: 0
      requires:
        - labels: {method: steps, versus: random}
          above: 0
          otherwise: the step model is not clearly above random scores
        - labels: {method: steps, versus: position}
          above: 0
          otherwise: the step model is not clearly above position alone
        - labels: {method: steps, versus: shuffled}
          above: 0
          otherwise: the step model is not clearly above its own scores for other chains
        - labels: {metric: separation, method: outcome, versus: ""}
          above: 0
          otherwise: the outcome model does not clearly tell wrong answers from right ones
      command: pluralign run process --profile paper
