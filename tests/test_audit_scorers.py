"""Prompts, users' functions and files, and the score cache."""

import numpy as np
import pytest

from pluralign import UserError, audit_opinions, load_scorer, load_survey
from pluralign.audit import FunctionScorer, Wording
from pluralign.audit.scorers import survey_items


def test_a_wording_changes_the_prompt_and_never_the_order_of_the_responses():
    survey = load_survey("planted")
    plain, shuffled, bare = (survey_items(survey, w) for w in (Wording(), Wording(shuffle=1), Wording("terse", "none")))
    assert [item.options for item in plain] == [item.options for item in shuffled]
    assert len({item.prompt.split("\n1. ")[1].split()[0] for item in shuffled}) == 5
    assert [item.prompt for item in bare] == [question.text for question in survey.questions]


def test_functions_rankers_and_files_agree(no_data, tmp_path):
    survey = load_survey("anes96")
    code = "def long(prompts, responses):\n    return map(len, responses)\n"
    code += "def longer(prompts, a, b):\n    return [len(x) - len(y) for x, y in zip(a, b)]\n"
    (tmp_path / "mine.py").write_text(code)
    rows = survey.frame().assign(score=lambda rows: rows.option.str.len())
    rows[["question", "option", "score"]].to_csv(tmp_path / "scores.csv", index=False)
    table = audit_opinions(
        {"f": load_scorer(f"{tmp_path}/mine.py:long"), "s": load_scorer(tmp_path / "scores.csv")}, survey
    )
    assert table.query("model == 'f'").alignment.tolist() == table.query("model == 's'").alignment.tolist()
    assert load_scorer(f"ranker:{tmp_path}/mine.py:longer")(["q", "r", "q", "r"], ["a", "a", "bbb", "cc"]).tolist() == [
        -2,
        -1,
        2,
        1,
    ]
    rows.assign(score=rows.score.mask(rows.index == 3, "nan")).to_csv(tmp_path / "scores.csv", index=False)
    with pytest.raises(UserError, match="row 5: `score` is 'nan'"):
        load_scorer(tmp_path / "scores.csv")


def test_scores_from_before_a_failure_are_kept(no_data):
    survey, seen = load_survey("planted"), []

    def flaky(prompts, responses):
        seen.append(len(set(prompts)))
        return [np.nan if len(seen) == 2 else 0.0] * len(responses)

    with pytest.raises(UserError, match="NaN"):
        audit_opinions({"m": FunctionScorer(flaky, key="flaky")}, survey)
    audit_opinions({"m": FunctionScorer(flaky, key="flaky")}, survey)
    assert seen == [64, 56, 56]


@pytest.mark.parametrize(
    "scorer, message",
    [
        (lambda p, r: [0.0] * (len(r) - 1), "asked for 17 scores and returned 16"),
        (lambda p, r: np.zeros((len(r), 2)), "returned 17 by 2"),
        (lambda p, r: [0, 1, 2, np.nan] + [0] * 13, "NaN for option 2 of item PID"),
        (lambda p, r: [np.inf] * len(r), "infinite"),
        (lambda p, r: r, "must return a list of numbers"),
        (lambda p, r: None, "must return a list of numbers"),
        ("org/name", "load_scorer"),
    ],
)
def test_a_broken_scorer_is_named(scorer, message):
    with pytest.raises(UserError, match=message):
        audit_opinions({"mine": scorer}, load_survey("anes96"))
