"""Surveys from tables of counts and of respondents."""

import numpy as np
import pandas as pd
import pytest
from data_files import workbook

from pluralign import UserError, load_survey


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_cross_table_with_totals_and_attributes(capsys):
    sheet = [
        ["", "", "", "Age", "", "Town", ""],
        ["Question", "Option", "Total", "Young", "Other", "Hill", "Other"],
        ["Tea?", "Yes", 40, 30, 10, 25, 15],
        ["", "No", 20, 5, 15, 20, 0],
        ["", "Total", 60, 35, 25, 45, 15],
    ]
    survey = load_survey(workbook(lambda sheet: sheet.merge_cells("A3:A5"), Data=sheet))
    assert [group.label for group in survey.groups] == ["Age: Young", "Age: Other", "Town: Hill", "Town: Other"]
    assert survey.population.tolist() == [40, 20] and survey.left_out == {"rows above the header": 1, "totals": 7}
    assert "a column of counts for each group" in capsys.readouterr().err


def test_respondents_under_a_title_with_their_codebook_in_the_same_workbook():
    people = [
        ["Wave 1", "May"],
        ["Q1", "Town", "W"],
        ["(b)", "Hill", "1,5"],
        ["yes", "Hill", "0,5"],
        ["A", "Port", "1"],
    ]
    book = [["Variable", "Role", "Question", "Options"], ["q1", "question", "Tea?", "['Yes', 'No']"]]
    name = workbook(Codes=[*book, ["town", "attribute"], ["w", "weight"]], People=people)
    assert load_survey(name, codebook=f"{name}?column=Variable").counts.T.tolist() == [[0.5, 1.5], [1, 0]]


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
