"""What a saved model holds, and where it may be written."""

import json
from dataclasses import replace

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from toy import EXAMPLES
from transformers import AutoModelForCausalLM, AutoTokenizer

from pluralign import Supervised, Tuning, UserError, load_choices, load_lm, load_policy, train_sft
from pluralign.lm.loading import locate
from pluralign.lm.tiny import tiny_model
from pluralign.train import fine_tune


@pytest.mark.parametrize("lora", [True, False])
def test_a_saved_model_loads_without_us_and_says_where_it_came_from(tmp_path, lora):
    choices = load_choices("stances")
    trained = train_sft(
        "tiny", choices, tmp_path / "m", Supervised(1e-2, epochs=3), Tuning(lora=lora), answer_style="text"
    )
    saved = trained.rename(tmp_path / "handed over")
    tokens = AutoTokenizer.from_pretrained(saved)("Which card", return_tensors="pt").input_ids
    ours = load_lm(saved, device="cpu").model(tokens).logits
    assert not torch.allclose(ours, tiny_model()(tokens).logits, atol=1e-2)
    for loader in [AutoModelForCausalLM, *[AutoPeftModelForCausalLM] * lora]:
        torch.testing.assert_close(loader.from_pretrained(saved)(tokens).logits, ours)

    about = json.loads((saved / "pluralign.json").read_text())
    assert about["base_revision"] == locate("tiny").revision
    assert about["base_revision"] in (saved / "README.md").read_text()
    policy = load_policy(saved)
    assert (policy.template.reasoning, policy.template.answer_style) == (False, "text")
    assert (
        policy.ask(choices[0].question, perspective="Honesty")
        == policy.answer([replace(choices[0], perspective="Honesty")])[0]
    )


def test_training_does_not_replace_a_folder_of_other_files(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(UserError, match="Choose a new folder"):
        fine_tune("tiny", EXAMPLES, tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine"
