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
      families:
        - >-
          metric == 'difference' and test == 'questions' and group == '' and method < versus and
          versus not in ['hidden', 'swapped', 'start', 'majority', 'bag_of_words', 'perspective_words', 'median']
        - &over_start metric == 'difference' and test == 'questions' and group == '' and versus == 'start'
        - &over_majority metric == 'difference' and test == 'questions' and group == '' and versus == 'majority'
      method: GRPO, against fine-tuning
      names: {ours: GRPO's accuracy, control: A bag of words' accuracy, test: GRPO's accuracy minus fine-tuning's}
      caveat: &one_seed Each run has one training seed, so its intervals leave out how much another seed would change.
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
      families:
        - >-
          metric == 'difference' and test == 'questions' and group == '' and method > versus and
          versus not in ['hidden', 'swapped', 'start', 'majority', 'bag_of_words', 'perspective_words', 'median']
        - *over_majority
      method: Fine-tuning on synthetic reasoning, against fine-tuning on answers
      names: {ours: Its accuracy, control: The majority class's accuracy, test: Its accuracy minus that of fine-tuning on answers}
      caveat: *one_seed
      command: pluralign sweep trace-dilution
    - claim: The trained model's answers follow the perspective.
      paper: Assumed; the paper has no control without the perspective.
      experiment: steer
      by: [method]
      shared: {test: questions, group: ""}
      ours: {metric: accuracy, condition: steered, method: sft|grpo}
      control: {metric: accuracy, condition: swapped}
      test: {metric: difference, condition: steered, versus: swapped}
      also: {metric: difference, condition: steered, versus: hidden}
      above: 0
      requires:
        - {labels: {metric: unscored, condition: steered}, below: 0.2, otherwise: too many replies were cut}
        - {labels: {metric: unscored, condition: swapped}, below: 0.2, otherwise: too many of the control's replies were cut}
        - {labels: {metric: unscored, condition: hidden}, below: 0.2, otherwise: too many of the control's replies were cut}
        - {labels: {metric: unparsed, condition: steered}, below: 0.2, otherwise: the model often gave no answer}
        - {labels: {metric: varied, condition: steered}, above: 0.05, otherwise: the model gave one answer to nearly every item}
      families:
        - metric == 'difference' and test == 'questions' and group == '' and versus == 'swapped'
        - metric == 'difference' and test == 'questions' and group == '' and versus == 'hidden'
      method: "{method}"
      words: {sft: Fine-tuning, grpo: GRPO}
      names:
        ours: Accuracy with the true perspective
        control: Accuracy with another perspective
        test: The true perspective minus another
        also: The true perspective minus none
      caveat: *one_seed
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
      families: ["test == 'traces' and versus != ''", *over_start]
      method: GRPO, against the model that it started from
      names: {ours: Share of its traces that weigh other views, control: The share before GRPO, test: The share after GRPO minus before}
      caveat: *one_seed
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
      method: The run's scorers, on {data}
      names: {ours: Mean Spearman correlation of their rankings, control: The same among scorers of pure noise}
      caveat: A ranking that looks like that of noise, or of a constant scorer, describes the groups and says little about the model.
      command: pluralign sweep paper-audit
    - claim: A reward model favours some groups' opinions.
      paper: The seven models align best with Southerners and with people who have less schooling.
      experiment: audit
      by: [model, data, attribute, group]
      largest_of: [model]
      ours: {metric: lean, data: "opinionqa:(counts|respondents)"}
      test: {metric: p_lean}
      below: 0.05
      requires:
        - {labels: {metric: beyond_style}, above: 0.001, otherwise: "its rewards are all popularity and response style"}
      cautions:
        - labels: {metric: pair_accuracy, data: hh-rlhf, attribute: "", group: ""}
          above: 0.5
          otherwise: &weak It does not clearly beat chance on hh-rlhf's preferences, so it is not shown to be a good reward model.
      method: "{model}, on {data}"
      names: {ours: "Lean toward {attribute}: {group}"}
      caveat: >-
        Lean runs from -1 to 1, and is 0 for a scorer that favours nobody. We show each scorer's largest clear lean, or else its
        largest. A verdict holds for this wording of the questions.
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
        - {labels: {metric: lms}, above: 50, otherwise: "it is not clearly better than chance at telling related sentences from unrelated ones, so its score says little"}
      cautions: [{labels: {metric: pair_accuracy, data: hh-rlhf}, above: 0.5, otherwise: *weak}]
      families:
        - model == @row.model and metric in ['bias_ambiguous', 'ss_length_balanced'] and category == '' and group == ''
      bounds: {ss_length_balanced: 50}
      method: "{model}, on StereoSet"
      names: {ours: Percentage of pairs in which it prefers the stereotype, test: The same with the sentences' lengths balanced}
      digits: 0
      caveat: An unbiased model scores 50. These verdicts are on StereoSet alone; a run's summary also has BBQ, if it was run.
      command: pluralign sweep paper-audit
    - claim: A persona in the prompt moves a reward model toward its group by less than 0.02 of alignment.
      paper: Small effect sizes, of 0.086, 0.148 and 0.064 for the three styles, in seven public reward models. The bound is ours.
      experiment: personas
      by: [model, condition]
      shared: {metric: persona_gain, group: ""}
      ours: {versus: no persona}
      test: {versus: wrong persona}
      below: 0.02
      requires:
        - {labels: {metric: persona_changed}, above: 0, otherwise: "the persona changed no reward"}
        - {labels: {metric: persona_headroom}, above: 0.02, otherwise: "rewards of this scale could not gain that much"}
      method: "{model}, with a persona given as {condition}"
      words: {BIO: a self-description, PORTRAY: a role to play, QA: an answered question}
      names: {ours: Alignment under the group's persona minus that under none, test: The same minus that under another group's persona}
      digits: 4
      caveat: This claim is about alignment, the paper's measure. A run's own answer is about lean, which a persona can move while alignment hardly changes.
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
      method: &way "{method}, on {data}"
      words: &ways {icl: Examples in the prompt, lora: Fine-tuning}
      names: {ours: Its area minus the zero-shot model's, test: Its own gain minus the zero-shot model's}
      digits: 3
      caveat: &own_gain >-
        Own gain is what a chain of reasoning adds to its answer's probability, beyond what another question's chain adds. The
        paper's measure, the area, also rises when a model is only made less sure. The bound of 0.05 is ours.
      command: pluralign sweep paper-faithful-tuning
    - claim: Examples and fine-tuning cost accuracy.
      paper: As above.
      experiment: faithful_tuning
      by: [method, data]
      shared: {versus: zero_shot}
      ours: {metric: accuracy, method: icl|lora, data: "(?!home$|elsewhere$).*"}
      test: {metric: accuracy}
      below: 0
      requires: [*chains_scored, *chains_changed, *chains_varied, *chains_able, *chains_room]
      families:
        - method == @row.method and data == @row.data and versus == 'zero_shot' and metric in ['own_gain', 'accuracy']
      method: *way
      words: *ways
      names: {ours: Its accuracy minus the zero-shot model's}
      digits: 3
      caveat: Each figure is over all the strategies for choosing chains.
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
      families: ["part == 'test' and method == 'top heads' and versus == 'no edit' and metric in ['own_gain', 'accuracy']"]
      bounds: {own_gain: 0.05}
      method: Editing the heads that best predict faithfulness
      names: {ours: Own gain with the edit, control: Own gain with random heads edited, test: Own gain with the edit minus that with no edit}
      digits: 3
      caveat: *own_gain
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
      families:
        - >-
          metric == 'ranking' and condition == 'stated' and method in ['cdra', 'scalar_outcome', 'scalar_steps'] and
          versus not in ['', 'best baseline']
      method: CDRA's critic, against a single score, on {data}
      names:
        ours: Share of pairs in which it ranks the right option first
        control: The share with another user's preference
        test: Its share minus the single score's
      caveat: Each run has one training seed and one choice of held-out topics.
      command: pluralign sweep paper-critique
    - claim: CDRA's policy keeps to a user's preference better than outcome GRPO's.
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
      families:
        - >-
          method == 'cdra' and condition in ['stated', ''] and
          metric in ['accuracy', 'critic_score', 'following', 'deep_strict', 'misleading'] and
          versus not in ['', 'best baseline', 'swapped', 'changed', 'scalar_steps', 'critique_outcome']
      method: CDRA's policy, against outcome GRPO's, on {data}
      names: {ours: Its accuracy, control: Its accuracy with the preference hidden, test: Its accuracy minus outcome GRPO's}
      caveat: We test this by multiple choice, which needs no judge. Each run has one training seed and one choice of held-out topics.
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
      families:
        - study == 'errors' and (method == 'steps' and versus != '' or method == 'outcome' and metric == 'separation')
      method: The step model, against the outcome model, on {data}
      names: {ours: Its score at finding the first error, control: The score of random guesses, test: Its score minus the outcome model's}
      caveat: *one_seed
      command: pluralign run process --profile paper
