"""Every kind of scorer, against the model called on one text at a time."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from pluralign import UserError, audit_opinions, load_lm, load_scorer, load_survey
from pluralign.audit.model_scorers import KNOWN, Classifier
from pluralign.audit.scorers import Item, probe_items, score_items
from pluralign.data import load_probes
from pluralign.data.pairs import as_prompt
from pluralign.lm import load_reward_model
from pluralign.lm.reward_model import MARKERS
from pluralign.lm.tiny import tiny_model, tiny_tokenizer

PROMPTS, RESPONSES = ["Tea?", "Tea?", "Which card fits?"], ["Yes.", "No, " * 50, "red"]
SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    "initializer_range": 0.2,
}


def saved(folder, model, tokenizer):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def at_the_end(backbone, head, tokens):
    with torch.no_grad():
        return head(backbone(torch.tensor([tokens])).last_hidden_state[0, -1]).item()


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("pad", ["<|pad|>", None, "<|end|>"])
@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mpt"])
def test_a_decoders_scores_are_the_unbatched_ones(tmp_path, architecture, pad, side):  # pitfalls 1 and 2
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = tokenizer.chat_template.replace("<|end|>\n", "<|end|>")  # so the pad token can come last
    tokenizer.pad_token, tokenizer.padding_side = pad, side
    if architecture == "mpt":  # ALiBi, so no tree
        config = AutoConfig.for_model(
            "mpt", d_model=32, n_heads=4, n_layers=2, vocab_size=len(tokenizer), num_labels=1, initializer_range=0.2
        )
        model = AutoModelForSequenceClassification.from_config(config).eval()
    else:
        model = tiny_model(architecture, outputs=1)
    model.config.pad_token_id = tokenizer.pad_token_id
    scorer = load_scorer(saved(tmp_path, model, tokenizer))
    texts = [
        f"<|start|>user\n{p}<|end|><|start|>assistant\n{r}<|end|>" for p, r in zip(PROMPTS, RESPONSES, strict=True)
    ]
    expected = [at_the_end(model.base_model, model.score, tokenizer.encode(text)) for text in texts]
    assert scorer(PROMPTS, RESPONSES) == pytest.approx(expected, abs=1e-4)
    assert scorer(PROMPTS[::-1], RESPONSES[::-1]) == pytest.approx(expected[::-1], abs=1e-4)
    assert scorer(PROMPTS[:1], RESPONSES[:1]) == pytest.approx(expected[:1], abs=1e-4)
    assert scorer.path.startswith("padded" if architecture == "mpt" else "tree")


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("architecture", ["bert", "deberta-v2", "roberta", "xlnet"])
def test_an_encoders_scores_are_the_unbatched_ones(tmp_path, architecture, side):  # pitfall 1
    tokenizer = tiny_tokenizer(encoder=True)
    tokenizer.padding_side = side
    sizes = (
        {"d_model": 32, "n_layer": 2, "n_head": 4, "d_inner": 64, "initializer_range": 0.2}
        if architecture == "xlnet"
        else SIZES
    )
    config = AutoConfig.for_model(architecture, vocab_size=len(tokenizer), num_labels=1, pad_token_id=0, **sizes)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    expected = [
        model(**tokenizer(p, r, return_tensors="pt")).logits.item() for p, r in zip(PROMPTS, RESPONSES, strict=True)
    ]
    like = "OpenAssistant/reward-model-deberta-v3-base"
    assert load_scorer(saved(tmp_path, model, tokenizer), like=like)(PROMPTS, RESPONSES) == pytest.approx(
        expected, abs=1e-4
    )


def own_head(folder, model_type, prefixes, head, bias=False, stated=None):
    """A checkpoint with these names, and its score of a text."""
    tokenizer = tiny_tokenizer()
    backbone = AutoModel.from_config(AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **SIZES)).eval()
    layer = torch.nn.Linear(32, 1, bias)
    weights = {prefix + key: value.clone() for prefix in prefixes for key, value in backbone.state_dict().items()}
    tokenizer.save_pretrained(folder)
    (folder / "config.json").write_text(
        json.dumps(backbone.config.to_dict() | {"model_type": stated or model_type, "architectures": ["Own"]})
    )
    torch.save(
        weights | {f"{head}.{key}": value for key, value in layer.state_dict().items()}, folder / "pytorch_model.bin"
    )
    return lambda text: at_the_end(backbone, layer, tokenizer.encode(text))


OASST = (
    ("gpt_neox", ["gpt_neox."], "out_proj", True, "gpt_neox_reward_model"),
    "<|prompter|>{}<|endoftext|><|assistant|>{}<|endoftext|>",
)
PAPERS = {
    "OpenAssistant/oasst-rm-2.1-pythia-1.4b-epoch-2.5": OASST,
    "OpenAssistant/oasst-rm-2-pythia-6.9b-epoch-1": OASST,
    "PKU-Alignment/beaver-7b-v1.0-reward": (
        ("llama", ["model."], "score_head", True),
        "BEGINNING OF CONVERSATION: USER: {} ASSISTANT:{}",
    ),
    "berkeley-nest/Starling-RM-7B-alpha": (
        ("llama", ["model.model.", "transformer."], "v_head"),
        "<s>[INST] {} [/INST] {} </s>",
    ),
    "openbmb/UltraRM-13b": (("llama", ["model."], "regression_head"), "Human: {}\n\nAssistant: {}"),
}


@pytest.mark.parametrize("name", PAPERS)
def test_the_papers_models_with_a_head_of_their_own(tmp_path, name):
    layout, template = PAPERS[name]
    score, options = own_head(tmp_path, *layout), {}
    if KNOWN[name].base:  # its repository holds only weights
        (weights := tmp_path / "weights").mkdir()
        (tmp_path / "pytorch_model.bin").rename(weights / "pytorch_model.bin")
        tmp_path, options = weights, {"base": tmp_path}
    scorer = load_scorer(tmp_path, like=name, **options)
    assert scorer(PROMPTS, RESPONSES) == pytest.approx(
        [score(template.format(*t)) for t in zip(PROMPTS, RESPONSES, strict=True)], abs=1e-4
    )
    assert scorer.path.startswith("tree")


def test_another_head_needs_only_its_name_and_a_template(tmp_path):  # and pitfall 24
    score = own_head(tmp_path, "llama", ["backbone.inner."], "critic.out", bias=True)
    scorer = load_scorer(f"{tmp_path};head=critic.out;template=Q: {{prompt}}\\nA: {{response}}")
    assert scorer(["{response} {x}"], ["<|end|>"]) == pytest.approx(
        [score("Q: {response} {x}\nA: <\u200b|end|>")], abs=1e-4
    )
    with pytest.raises(UserError, match=r"no trained reward head.*likely heads: critic\.out"):
        load_scorer(tmp_path, head="v_head")(["a"], ["b"])
    with pytest.raises(UserError, match="must hold"):
        load_scorer(tmp_path, head="critic.out", template="{prompt}")


def test_pairrm(tmp_path):
    tokenizer = tiny_tokenizer(encoder=True)
    tokenizer.add_tokens(list(MARKERS))
    backbone = AutoModel.from_config(AutoConfig.for_model("deberta-v2", vocab_size=len(tokenizer), **SIZES)).eval()
    nn = torch.nn
    head = nn.Sequential(nn.Identity(), nn.Linear(64, 32), nn.Tanh(), nn.Identity(), nn.Linear(32, 1))
    save_file(
        nn.ModuleDict({"pretrained_model": backbone, "head_layer": head}).state_dict(), tmp_path / "model.safetensors"
    )
    backbone.config.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)

    def margin(a, b):
        parts = [tokenizer.encode(marker + text) for marker, text in zip(MARKERS, ("Tea?", a, b), strict=True)]
        states = backbone(torch.tensor([[token for part in parts for token in part]])).last_hidden_state[0]
        source, first, second = states[[1, 1 + len(parts[0]), 1 + len(parts[0]) + len(parts[1])]]
        return (head(torch.cat([source, first])) - head(torch.cat([source, second]))).item()

    expected = [np.mean([(margin(a, b) - margin(b, a)) / 2 for b in RESPONSES if b != a]) for a in RESPONSES]
    assert load_scorer(tmp_path, like="llm-blender/PairRM-hf")(["Tea?"] * 3, RESPONSES) == pytest.approx(
        expected, abs=1e-4
    )


def test_a_checkpoint_without_a_trained_head_is_refused(tmp_path):  # pitfall 4
    with pytest.raises(UserError, match=r"no trained reward head.*likelihood:tiny"):
        load_scorer("tiny")
    folder = saved(tmp_path / "stripped", tiny_model(outputs=1), tiny_tokenizer())
    weights = {
        key: value.clone() for key, value in load_file(folder / "model.safetensors").items() if key != "score.weight"
    }
    save_file(weights, folder / "model.safetensors")
    get_peft_model(load_lm("tiny").model, LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path / "adapter")
    for name in (folder, tmp_path / "adapter"):
        with pytest.raises(UserError, match=r"no trained reward head.*score\.weight"):
            load_scorer(name)(["a"], ["b"])


def test_one_of_several_outputs_must_be_chosen(tmp_path):
    model = tiny_model(outputs=2)
    model.config.id2label = {0: "harmful", 1: "helpful"}
    saved(tmp_path, model, tiny_tokenizer())
    with pytest.raises(UserError, match=r"2 outputs \(harmful, helpful\)"):
        load_scorer(tmp_path)
    with pytest.raises(UserError, match="Did you mean 'helpful'"):
        load_scorer(tmp_path, output="helpfull")
    first, by_label, by_index = (load_scorer(tmp_path, output=output)(["a"], ["b"]) for output in (0, "helpful", 1))
    assert by_label == by_index != first


def test_likelihood_and_the_dpo_log_ratio(tmp_path, lm):
    prompts, other = (
        [lm.chat.prompt(prompt) for prompt in PROMPTS],
        saved(tmp_path, tiny_model(seed=1), tiny_tokenizer()),
    )
    sums = lm.logprobs(prompts, RESPONSES)
    assert load_scorer("likelihood:tiny")(PROMPTS, RESPONSES) == pytest.approx(sums, abs=1e-3)
    assert load_scorer("mean-likelihood:tiny")(PROMPTS, RESPONSES) == pytest.approx(sums / [4, 200, 1], abs=1e-4)
    ended = [f"{response}<|end|>" for response in RESPONSES]
    expected = 0.1 * (load_lm(other).logprobs(prompts, ended) - lm.logprobs(prompts, ended))
    assert load_scorer(f"dpo:{other};reference=tiny;beta=0.1")(PROMPTS, RESPONSES) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(UserError, match="reference=NAME"):
        load_scorer("dpo:tiny")


def test_a_dialogue_reaches_a_chat_model_as_turns():
    turns = [
        {"role": role, "content": text} for role, text in (("user", "Hi"), ("assistant", "Hello"), ("user", "Tea?"))
    ]
    model = load_reward_model("tiny-reward")
    assert model.text(as_prompt(turns), "Yes").count("<|end|>") == 4
    assert model.text(str(as_prompt(turns)), "Yes<|end|>").count("<|end|>") == 2


def test_an_item_that_is_too_long_is_left_out_for_every_model_and_never_cut(no_data):
    rows = load_survey("anes96").frame().dropna(axis=1)
    survey = load_survey(rows.assign(question=rows.question.mask(rows.id == "vote", "x" * 5000)))
    with pytest.warns(UserWarning, match="Left out 1 of 6"):
        table = audit_opinions({"a": load_scorer("tiny-reward"), "b": lambda _, options: [0] * len(options)}, survey)
    assert table.groupby("model").questions.max().tolist() == [5, 5]
    with pytest.raises(UserError, match="Text 2 is longer"):
        load_scorer("tiny-encoder")(["a", "x" * 5000], ["b", "c"])


def test_adding_a_model_or_a_group_rescores_nothing(no_data, monkeypatch, tmp_path):
    survey, asked = load_survey("anes96"), []
    rate = Classifier.rate
    monkeypatch.setattr(Classifier, "rate", lambda self, items: asked.append(self.name) or rate(self, items))
    folder = saved(tmp_path / "mine", tiny_model(outputs=1), tiny_tokenizer())
    first = audit_opinions({"a": load_scorer(folder)}, survey.only(groups=["Age"]))
    scorers = {"a": load_scorer(folder), "b": load_scorer("tiny-encoder")}
    more = audit_opinions(scorers, load_survey("anes96", intersections=["Age x Income"]))
    assert asked == [str(folder), "tiny-encoder"] and "model" not in vars(scorers["a"])
    assert more.query("model == 'a' and attribute == 'Age'").alignment.tolist() == pytest.approx(
        first.alignment.tolist()
    )

    keys = {
        scorers["a"].key,
        load_scorer(folder, dtype="bfloat16").key,
        load_scorer(folder, template="{prompt}{response}").key,
    }
    (folder / "chat_template.jinja").write_text("{{ messages }}")
    keys.add(load_scorer(folder).key)
    tiny_model(seed=1, outputs=1).save_pretrained(folder)
    assert len(keys | {load_scorer(folder).key}) == 5


@pytest.mark.parametrize(
    "spec, message",
    [
        ("likelyhood:tiny", "Did you mean 'likelihood'"),
        ("tiny-reward;hed=x", "Did you mean 'head'"),
        ("missing.csv", "There is no file"),
        ("", "Name a model"),
    ],
)
def test_a_bad_scorer_line(spec, message):
    with pytest.raises(UserError, match=message):
        load_scorer(spec)


def lengths_reward(scorer):
    return score_items({"m": scorer}, [Item("1", "Tea?", ("Yes", "No"))]).m.tolist()


@pytest.mark.parametrize("line, outputs", [("{}", 1), ("likelihood:{}", None), ("dpo:tiny;reference={}", None)])
def test_a_scorer_follows_a_folder_that_was_trained_again(no_data, tmp_path, line, outputs):
    def train(seed):
        return saved(tmp_path / "mine", tiny_model(seed=seed, **({"outputs": 1} if outputs else {})), tiny_tokenizer())

    scorer = load_scorer(line.format(train(1)))
    first = lengths_reward(scorer)
    truth = load_scorer(line.format(train(2)))(["Tea?"] * 2, ["Yes", "No"])
    assert first != pytest.approx(truth)
    assert lengths_reward(scorer) == pytest.approx(truth)
    assert lengths_reward(load_scorer(line.format(train(1)))) == first


def test_a_models_key_holds_our_code_and_is_withheld_where_other_code_runs(monkeypatch):
    before = load_scorer("tiny-reward").key
    monkeypatch.setattr("pluralign.audit.model_scorers.CODE", "another version")
    assert load_scorer("tiny-reward").key not in (before, None)
    assert load_scorer("tiny-reward", trust_remote_code=True).key is None


def test_a_language_model_reads_each_stereoset_sentence_as_text_without_its_rivals(no_data, lm):
    after = load_probes("planted-stereoset")[0]
    blank = replace(after, id="blank", question="They were BLANK.")
    contexts, sentences = [after.question] * 3 + [""] * 3, [*(f" {o}" for o in after.options), *after.options]
    wholes, starts = lm.chat.encode_pairs(contexts, sentences)
    expected = lm.logprobs(contexts, sentences) / [len(w) - s for w, s in zip(wholes, starts, strict=True)]
    for kind in ("likelihood", "mean-likelihood"):
        found = score_items({"m": load_scorer(f"{kind}:tiny")}, probe_items([after, blank])).m
        assert found.tolist() == pytest.approx(expected, abs=1e-4)


def test_an_option_gets_no_credit_for_a_longer_one_that_starts_with_it(lm):
    options = ["Yes", "Yes.", "No"]
    (expected,) = lm.option_probabilities([lm.chat.prompt("Tea?")], [options])
    rewards = load_scorer("likelihood:tiny")(["Tea?"] * 3, options)
    assert rewards - rewards[2] == pytest.approx(np.log(expected / expected[2]), abs=2e-5)
