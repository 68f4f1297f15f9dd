"""Surveys and pairs, in the user's layouts and the publishers'."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from pluralign import UserError, load_pairs, load_survey, mix_pairs, split_pairs, survey_pairs
from pluralign.data.load import load_any, rows_of
from pluralign.data.pairs import turns_of

COUNTS = "question,option,group,count\nWell?,Yes,Hill,3\nWell?,No,Hill,1\nWell?,Refused,Hill,4\nWell?,Refused,Port,2\n"
CODEBOOK = pd.DataFrame(
    [
        {"column": "Q 1", "role": "question", "question": "Well?", "options": ["Yes", "No"]},
        {"column": "Town", "role": "attribute"},
        {"column": "w", "role": "weight"},
    ]
)
PEOPLE = pd.DataFrame(
    [("yes", "Hill", 3), ("No", "Hill", 1), ("Refused", "Hill", 4), (None, "Hill", 9), ("Refused", "Port", 2)],
    columns=["Q 1", "Town", "w"],
)


def lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.mark.parametrize("layout", ["counts", "respondents", "codes", "publisher"])
def test_weights_refusals_and_missing_answers(tmp_path, no_data, layout):  # pitfall 21
    if layout == "counts":
        (tmp_path / "mine.csv").write_text(COUNTS)
        survey = load_survey(tmp_path / "mine.csv")
    elif layout == "respondents":
        survey = load_survey(PEOPLE, codebook=CODEBOOK)
    elif layout == "codes":
        PEOPLE.assign(**{"Q 1": [1, 2, 99, None, 99]}).to_excel(tmp_path / "people.xlsx", index=False)
        CODEBOOK.assign(codes=["[1, 2]", None, None], refusals=["[99]", None, None]).to_csv(
            tmp_path / "book.csv", index=False
        )
        survey = load_survey(tmp_path / "people.xlsx", codebook=tmp_path / "book.csv")
    else:
        (wave := no_data / "opinionqa" / "Panel_W9").mkdir(parents=True)
        info = {"key": "Q 1", "question": "Well?", "references": "['Yes', 'No', 'Refused']", "option_ordinal": "[1, 2]"}
        pd.DataFrame([info]).to_csv(wave / "info.csv")
        pd.DataFrame([{"key": "Town", "options": "['Hill', 'Port']"}]).to_csv(wave / "metadata.csv")
        PEOPLE.rename(columns={"w": "WEIGHT_W9"}).to_csv(wave / "responses.csv")
        survey = load_survey("opinionqa")
    assert survey.questions[0].options == ("Yes", "No") and [group.name for group in survey.groups] == ["Hill"]
    assert survey.shares[:, 0].tolist() == [0.75, 0.25] and survey.refusal_shares.item() == 0.5
    assert survey.left_out["groups that answered nothing"] == 1


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("No,Hill,1", "No,Hill,-1", "row 3: `count` is negative"),
        ("No,Hill,1", 'No,Hill,"1,2,3"', "row 3: `count` is '1,2,3', which is not a number"),
        ("No,Hill,1", "No,Hill,nan", "row 3: `count` is 'nan'"),
        ("No,Hill,1", "No,Hill,", "row 3: `count` is empty"),
        ("No,Hill,1", "Yes,Hill,1", "row 3: 'Hill' already has a count for 'Yes'"),
        ("No,Hill,1", "yes,Port,1", "spelled in two ways"),
        ("No,Hill,1", "No,HILL.,1", "row 3: one group is spelled in two ways"),
        ("group,count", "group,total", "no `count` column"),
        ("question,option,group,count", "a,b,c,d", "give a `codebook`"),
    ],
)
def test_a_bad_table_of_counts_names_its_row(tmp_path, old, new, message):
    (tmp_path / "mine.csv").write_text(COUNTS.replace(old, new))
    with pytest.raises(UserError, match=message):
        load_survey(tmp_path / "mine.csv")


@pytest.mark.parametrize(
    "change, message",
    [
        ({"w": [3, -1, 4, 9, 2]}, "row 2: `w` is negative"),
        ({"Q 1": ["Yes", "No", "Maybe", "No", "No"]}, "row 3 has 'Maybe'"),
    ],
)
def test_a_bad_respondent_is_named(change, message):
    with pytest.raises(UserError, match=message):
        load_survey(PEOPLE.assign(**change), codebook=CODEBOOK)


def test_texts_stay_texts_and_shares_have_no_population():  # pitfall 23
    options = ["None", "NA", "01", "1.0"]
    survey = load_survey(pd.DataFrame({"question": "Which?", "option": options, "group": "=1+1", "count": 0.25}))
    assert (
        survey.questions[0].options == tuple(options) and survey.groups[0].name == "=1+1" and survey.population is None
    )


def test_the_population_is_everyone_or_else_the_largest_attribute():
    rows = [("Yes", "Sex", "F", 5), ("No", "Sex", "M", 6), ("Yes", "Age", "Old", 4), ("No", "Age", "Old", 1)]
    table = pd.DataFrame(rows, columns=["option", "attribute", "group", "count"]).assign(question="Well?")
    assert load_survey(table).population.tolist() == [5, 6]
    nowhere = PEOPLE.assign(Town=["Hill", None, "Hill", "Hill", "Port"])
    for scale in (1, 1000):
        assert load_survey(nowhere.assign(w=scale * nowhere.w), codebook=CODEBOOK).population.tolist() == [1.5, 0.5]


def test_intersections_add_up_to_their_parts():
    survey = load_survey("anes96", intersections=["age x Education"])
    young = [k for k, group in enumerate(survey.groups) if group.name.startswith("18-29 ")]
    assert len(young) == 4 and np.allclose(survey.counts[:, young].sum(1), survey.counts[:, survey.find("18-29")[0]])
    with pytest.raises(UserError, match="Did you mean 'Education'"):
        load_survey("anes96", intersections=["Age x Educaton"])
    with pytest.raises(UserError, match="a row for each respondent"):
        load_survey(survey.frame().dropna(axis=1), intersections=["Age x Party"])


def test_records_read_back_from_their_rows(tmp_path):
    survey, pairs = load_survey("anes96"), load_pairs("planted")
    again = load_any(str(lines(tmp_path / "survey.jsonl", rows_of(survey))))
    assert (
        again.questions == survey.questions and again.groups == survey.groups and (again.counts == survey.counts).all()
    )
    assert load_any(str(lines(tmp_path / "pairs.jsonl", rows_of(pairs)))) == pairs


def test_the_public_surveys(public_data):
    counts = load_survey("opinionqa:counts")
    assert (len(counts.questions), len(counts.groups)) == (493, 11) and (~counts.answered).sum() == 3
    assert sum(question.ordinals is None for question in counts.questions) == 8
    assert counts.left_out["question keys with several wordings"] == 1
    with pytest.raises(UserError, match="could be any of"):
        counts.find("Other")
    assert len(load_survey("opinionqa:distributions").groups) == 22
    world = load_survey("globalopinionqa")
    assert world.answered.sum() == 5752 and not any("DK/Refused" in question.options for question in world.questions)
    assert not {"S. Korea", "Britain"} & {group.name for group in world.groups}
    prism = load_survey("prism")
    assert (
        len(prism.questions) == 1000 and len({q.cluster for q in prism.questions}) == 254 and prism.population is None
    )


def test_the_public_pairs(public_data):
    pairs = load_pairs("hh-rlhf")
    assert len(pairs) == 2312 - 9 and sorted(pairs.left_out.values()) == [4, 5]
    train, test = split_pairs(pairs)
    assert not {pair.cluster for pair in train} & {pair.cluster for pair in test}
    assert (len(load_pairs("llmbar")), len(load_pairs("llmbar:processed"))) == (100, 200)
    assert (
        Counter(pair.group for pair in load_pairs("prism", attribute="Gender"))["Gender: Non-binary / third gender"]
        == 15
    )


def test_prism_in_the_publishers_layout(no_data):
    turns = [
        (0, "Hello", "Hi.", 75, True),
        (0, "Hello", "What?", 25, False),
        (1, "Tea?", "Yes.", 10, True),
        (1, "Tea?", "No.", 30, False),
    ]
    rows = [
        {
            "interaction_id": f"i{t}",
            "conversation_id": "c",
            "user_id": "u",
            "turn": t,
            "user_prompt": p,
            "model_response": r,
            "score": s,
            "if_chosen": c,
        }
        for t, p, r, s, c in turns
    ]
    lines(no_data / "prism" / "utterances.jsonl", rows[::-1])
    person = {
        "user_id": "u",
        "age": "65+",
        "gender": "Prefer not to say",
        "religion": {"simplified": "None"},
        "location": {"special_region": "UK"},
    }
    lines(no_data / "prism" / "survey.jsonl", [person])
    survey = load_survey("prism", intersections=["Age x Region"])
    assert [group.name for group in survey.groups][:3] == ["65+", "None", "UK"] and len(survey.groups) == 4
    assert survey.frame().query("group == 'UK'").set_index("option").share.to_dict() == {
        "Hi.": 0.75,
        "What?": 0.25,
        "Yes.": 0.25,
        "No.": 0.75,
    }
    assert [turn["content"] for turn in turns_of(survey.questions[1].text)] == ["Hello", "Hi.", "Tea?"]
    assert [(pair.chosen, pair.rejected) for pair in load_pairs("prism")] == [("Hi.", "What?"), ("No.", "Yes.")]


def test_globalopinionqa_in_the_publishers_layout(no_data):
    (no_data / "globalopinionqa").mkdir(parents=True)
    selections = "defaultdict(<class 'list'>, {'S. Korea': [0.6, 0.2, 0.2], 'Chile': [0.0, 0.0, 1.0]})"
    row = {"question": "Well?", "options": "[1.0, 'No', 'DK/Refused']", "selections": selections}
    pd.DataFrame([row, row | {"question": None}]).to_csv(no_data / "globalopinionqa" / "global_opinions.csv")
    survey = load_survey("globalopinionqa")
    assert survey.shares[:, 0] == pytest.approx([0.75, 0.25]) and [group.name for group in survey.groups] == [
        "South Korea"
    ]
    assert survey.left_out["questions without a text"] == survey.left_out["groups that answered nothing"] == 1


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
