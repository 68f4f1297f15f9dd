"""Pairs in each of their forms, and mixed for training."""

import pandas as pd
import pytest
from data_files import lines, saved

from pluralign import UserError, load_pairs, load_survey, mix_pairs, survey_pairs
from pluralign.data.load import load_any


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pairs_and_chains_as_a_spreadsheet_has_them():
    pairs = load_any(saved("prompt,option_a,option_b,Hill,Port\nTea?,Yes,No,b,Yes\nJam?,Yes,No,tie,(A)\n"))
    assert [(p.chosen, p.group) for p in pairs] == [("No", "Hill"), ("Yes", "Port"), ("Yes", "Port")]
    assert pairs.left_out == {"ties": 1}
    chains = load_any(saved("prompt;Step 1;Label 1;Step 2;Label 2\nSum?;a;0,5;b;\nTwo?;c;TRUE;;\n"))
    assert [(c.steps, c.labels) for c in chains] == [(("a", "b"), (0.5, None)), (("c",), (1,))]


def test_messages_that_pandas_wrote_as_text():
    row = {"prompt": "Tea?", "chosen": [{"role": "assistant", "content": 'It\'s "fine"'}], "rejected": "No"}
    assert load_pairs(saved(pd.DataFrame([row]).to_csv()))[0].chosen == 'It\'s "fine"'


def spoken(asking, replying):
    turns = {"prompt": (asking, "Tea?"), "chosen": (replying, "Yes"), "rejected": (replying, "No")}
    return pd.DataFrame([{column: [{"role": role, "content": said}] for column, (role, said) in turns.items()}])


@pytest.mark.parametrize("roles", [("Human", "gpt"), ("User.", "model"), ("\uff55ser", " ASSISTANT")])
def test_other_names_for_the_roles(roles):
    assert load_pairs(spoken(*roles)) == load_pairs(spoken("user", "assistant"))


@pytest.mark.parametrize("role", ["", "customer"])
def test_an_unknown_role_is_refused(role):
    with pytest.raises(UserError, match="row 1: Unknown role"):
        load_pairs(spoken(role, "assistant"))


def test_trls_forms_of_a_pair_read_alike(tmp_path):
    user, yes, no = (
        {"role": role, "content": text} for role, text in (("user", "Tea?"), ("assistant", "Yes"), ("assistant", "No"))
    )
    forms = [
        {"prompt": "Tea?", "chosen": " Yes", "rejected": " No"},
        {"prompt": [user], "chosen": [yes], "rejected": [no]},
        {"chosen": [user, yes], "rejected": [user, no]},
        {"prompt": "Tea?", "chosen": [user, yes], "rejected": [user, no]},
        {"chosen": "\n\nHuman: Tea?\n\nAssistant: Yes", "rejected": "\n\nHuman: Tea?\n\nAssistant: No"},
    ]
    pairs = load_pairs(lines(tmp_path / "mine.jsonl", [*forms, {"prompt": "Tea?", "chosen": "Yes", "rejected": "Yes"}]))
    assert [(p.prompt, p.chosen, p.rejected) for p in pairs] == [("Tea?", "Yes", "No")] * 5
    assert pairs.left_out == {"the replies are the same": 1}
    with pytest.raises(UserError, match="row 1: there is no `prompt`"):
        load_pairs(lines(tmp_path / "bad.jsonl", [{"chosen": "Yes", "rejected": "No"}]))


def test_sampled_pairs_follow_the_way_of_mixing():
    rows = [("Yes", "Many", 810), ("No", "Many", 90), ("Yes", "Few", 10), ("No", "Few", 90)]
    survey = load_survey(pd.DataFrame(rows, columns=["option", "group", "count"]).assign(question="Well?"))
    for way, yes, few in (("pooled", 820, 100), ("balanced", 500, 500), ("persona", 500, 500), ("only:Few", 100, 1000)):
        pairs = survey_pairs(survey, way, 1000)
        assert sum(p.chosen == "Yes" for p in pairs) == yes and sum(p.group == "Group: Few" for p in pairs) == few
        assert all(p.chosen != p.rejected and (p.group[7:] in p.prompt) == (way == "persona") for p in pairs)
    with pytest.raises(UserError, match="one attribute"):
        survey_pairs(load_survey("anes96"))


def test_mixing_grouped_pairs():
    pairs = load_pairs("planted")
    assert all(pair.group.split()[-1] in pair.prompt for pair in mix_pairs(pairs, "persona"))
    assert {pair.group for pair in mix_pairs(pairs, "only:blue")} == {"Team: blue"}
    with pytest.raises(UserError, match="needs each pair's `group`"):
        mix_pairs(load_pairs(pd.DataFrame([{"prompt": "a", "chosen": "b", "rejected": "c"}])), "balanced")
