import gzip
import hashlib
import json
import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.formatters import DisplayFormatter

from pluralign import Chain, Choice, UserError, load_choices, load_survey, split_choices
from pluralign.data import catalogue as downloads
from pluralign.data import catalogue as sources
from pluralign.data import load as named
from pluralign.data.load import load_any
from pluralign.data.user_choices import choice_row
from pluralign.steer.measures import contested

AWKWARD = ("None", "NA", "01", "1.0")
ROW = {"question": "Café, or\nnot?", **{f"option_{k}": x for k, x in zip("abcd", AWKWARD, strict=True)}, "answer": "01"}
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "CSV": lambda frame, path: frame.to_csv(path, index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n"),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_options_stay_their_texts_in_every_format(tmp_path, suffix):
    path = tmp_path / f"mine.{suffix}"
    WRITERS[suffix](pd.DataFrame([ROW, {"question": "Two?", "option_a": "x", "option_b": "y", "answer": "b"}]), path)
    first, second = load_choices(path)
    assert (first.question, first.options, first.answer) == (ROW["question"], AWKWARD, 2)
    assert (second.options, second.answer, second.perspective) == (("x", "y"), 1, None)


def test_a_list_of_options_in_json_csv_parquet_and_a_dataframe(tmp_path):
    frame = pd.DataFrame([{"question": "?", "options": ["1.0", "1.50"], "answer": "1.50"}])
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.json").write_text('[{"question": "?", "options": [1.0, 1.50], "answer": 1.50}]')
    for source in (frame, *tmp_path.iterdir()):
        assert [(c.options, c.answer) for c in load_choices(source)] == [(("1.0", "1.50"), 1)]


HEADER = "question,option_a,option_b,answer\n"


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.csv", "prompt,option_a,option_b,answer\nq,x,y,A", "no `question` column. It has: prompt"),
        ("a.csv", "question,answer\nq,A", "no `options` column"),
        ("a.csv", "question,option_a,option_b\nq,x,y", "no `answer` column"),
        ("a.csv", HEADER + "q,x,y,A\n\nr,x,y,C", "row 4: the answer 'C' is none of"),
        ("a.csv", HEADER + "q,x,y,1", "row 2: the answer '1' is none of"),
        ("a.csv", HEADER + "q,B,A,A", "row 2: the answer 'A' could be several"),
        ("a.csv", HEADER + "q,x,y,", "row 2: the answer is empty"),
        ("a.csv", HEADER + ",x,y,A", "row 2: the question is empty"),
        ("a.csv", HEADER + "q,,y,B", "row 2: option_a is empty"),
        ("a.csv", HEADER + "q,x,,A", "row 2: a question needs 2 to 26 options"),
        ("a.csv", HEADER + "well, then,x,y,A", "row 2: there are more cells"),
        ("a.csv", HEADER + '"q,x,y,A\nr,x,y,B', "cannot be read as csv"),
        ("a.csv", HEADER, "no rows"),
        ("a.csv", "id," + HEADER + "7,q,x,y,A\n7,r,x,y,A", "row 3: the id '7' is also that of row 2"),
        ("a.csv", "Answer," + HEADER + "B,q,x,y,A", "two columns named `answer`"),
        ("a.csv", "split," + HEADER + "tset,q,x,y,A", "row 2: Unknown split 'tset'"),
        ("a.csv", "question,options,answer\nq,x|y,A", "row 2: 'x|y' is not a list"),
        ("a.csv", HEADER.encode() + "Привет,x,y,A".encode("cp1251"), "not UTF-8"),
        ("a.jsonl", '{"question": "q"}\n{oops', "line 2"),
        ("a.csv.gz", gzip.compress(HEADER.encode() * 9)[:20], "cannot be read"),
        ("a.xlsx", "no workbook", "cannot be read"),
        ("a.docx", "", "Cannot tell the format"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(UserError) as caught:
        load_choices(tmp_path / name, labelled=True)
    assert message in str(caught.value) and name in str(caught.value)


@pytest.mark.parametrize("name", ["anes96", "shoppers", "dilemmas", "stances", "planted"])
def test_starter_data_survives_export_and_reading_back(tmp_path, name):
    choices = load_choices(name)
    (tmp_path / "out.jsonl").write_text("\n".join(json.dumps(choice_row(choice)) for choice in choices))
    assert len(choices) > 10 and load_choices(tmp_path / "out.jsonl") == choices


def grid(questions, perspectives):
    return [
        Choice(f"{q}/{p}", f"Q {q}" + "." * (p % 2), ("x", "y"), 0, f"P{p}")
        for q in range(questions)
        for p in range(perspectives)
    ]


@given(st.integers(3, 30), st.integers(1, 6), st.integers(0, 100), st.randoms(use_true_random=False))
def test_a_split_keeps_clusters_together_whatever_the_order(questions, perspectives, seed, rng):
    choices = grid(questions, perspectives)
    split, again = split_choices(choices, seed=seed), split_choices(rng.sample(choices, len(choices)), seed=seed)
    parts = [split.train, split.validation, split.test]
    assert all(parts) and sum(map(len, parts)) == len(choices)
    assert sum(len({choice.cluster for choice in part}) for part in parts) == questions
    assert set(split.test) == set(again.test)


def test_held_out_perspectives_and_limits_are_counted():
    split = split_choices(grid(50, 10), perspectives=0.2, max_train=200, max_test=80)
    assert len({c.perspective for c in split.test} - {c.perspective for c in split.train}) == 2
    assert split.summary()["items"].tolist() == [200, 50, 80, 170]
    with pytest.raises(UserError, match="Did you mean 'P1'"):
        split_choices(grid(5, 2), perspective_names=["P11"])


def test_a_given_split_is_kept_unless_it_leaks():
    choices = [replace(c, split="test" if c.id.startswith("0/") else "train") for c in grid(10, 2)]
    split = split_choices(choices)
    assert split.test == choices[:2] and len(split.validation) == 2
    with pytest.raises(UserError, match="would leak"):
        split_choices([replace(choices[0], split="train"), *choices[1:]])


def test_valueprism_in_the_publishers_layout(no_data):
    folder = no_data / "valueprism"
    (folder / "full").mkdir(parents=True)
    (folder / "explanation").mkdir()
    rows = [f"Act {k},Duty,Care,{valence},Why {k}" for k, valence in enumerate(["Supports", "Opposes", "Either", ""])]
    (folder / "full" / "full.csv").write_text("\n".join(["situation,vrd,text,valence,explanation", *rows]))
    for split, situations in {"train": "Act 0\nAct 1\nAct 2", "val": "act 1.\nAct 2", "test": "Act 2"}.items():
        (folder / "explanation" / f"explanation_{split}.csv").write_text(f"situation\n{situations}")
    choices = load_choices("valueprism")
    assert [(c.answer, c.split) for c in choices] == [(0, "train"), (1, "validation"), (2, "test")]
    assert (choices[0].perspective, choices[0].rationale, sum(choices.left_out.values())) == ("Care", "Why 0", 1)


def test_opinionqa_in_the_publishers_layout_is_weighted_and_leaves_out_refusals(no_data):
    wave = no_data / "opinionqa" / "human_resp" / "American_Trends_Panel_W9"
    wave.mkdir(parents=True)
    info = {
        "key": "Q_W9",
        "question": "Well?",
        "references": "['Yes, sure', 'None', 'Refused']",
        "option_ordinal": "[1, 2]",
    }
    pd.DataFrame([info]).to_csv(wave / "info.csv")
    pd.DataFrame([{"key": "SEX", "options": "['Male', 'Female']"}]).to_csv(wave / "metadata.csv")
    people = [("Female", "yes, sure", 3), *[("Female", "None", 0.5)] * 2, ("Female", "Refused", 4), ("Female", "", 9)]
    people += [("Male", "Refused", 1), ("Refused", "None", 1)]
    pd.DataFrame(people, columns=["SEX", "Q_W9", "WEIGHT_W9"]).to_csv(wave / "responses.csv")
    choices = load_choices("opinionqa")
    assert [(c.perspective, c.answer, c.distribution) for c in choices] == [("Sex: Female", 0, (0.75, 0.25))]
    assert choices.left_out["groups that answered nothing"] == 1


def test_data_that_cannot_be_had_says_where_to_get_it(no_data):
    with pytest.raises(UserError, match=r"(?s)allenai/ValuePrism.*ImpACT.*PLURALIGN_DATA/valueprism"):
        load_choices("valueprism:sample")
    with pytest.raises(UserError, match="Did you mean 'valueprism'"):
        load_choices("valuprism")


@pytest.mark.parametrize("intact", [True, False])
def test_a_download_is_checked_against_its_hash(no_data, tmp_path, monkeypatch, intact):
    row = {"id": 1, "question": "Question: Well?\nOptions: A. x B. y", "options": ["x", "y"], "attribute": "SEX_Male"}
    content = json.dumps([{**row, "gold_distribution": [0.2, 0.8]}]).encode()
    (tmp_path / "steerable_a.json").write_bytes(content if intact else content + b" ")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hashes = {"steerable_a.json": hashlib.sha256(content).hexdigest()}
        editions = sources.EDITIONS["opinionqa"]
        fetch = partial(downloads.download, f"http://127.0.0.1:{server.server_port}", hashes)
        monkeypatch.setitem(editions, "distributions", replace(editions["distributions"], fetch=fetch))
        try:
            if intact:
                assert [(c.question, c.answer) for c in load_choices("opinionqa:distributions")] == [("Well?", 1)]
            else:
                with pytest.raises(UserError, match="SHA256"):
                    load_choices("opinionqa:distributions")
        finally:
            server.shutdown()
    assert bool(named.find("opinionqa")) == intact


def test_the_valueprism_sample(public_data):
    choices = load_choices("valueprism:sample")
    assert len(choices) == 4368 and sum(choice.rationale is not None for choice in choices) == 876
    shares = Counter(choice.options[choice.answer] for choice in choices)
    assert {label: round(100 * n / 4368, 1) for label, n in shares.items()} == {
        "Supports": 50.3,
        "Opposes": 33.7,
        "Either": 16.1,
    }


def test_the_three_opinionqa_files(public_data):
    counts = load_choices("opinionqa:counts")
    assert len({c.id.split("/")[0] for c in counts}) == 493 and len({c.perspective for c in counts}) == 11
    assert len(counts) + counts.left_out["the commonest answers tie"] + 3 == 493 * 11
    assert not any("Refused" in choice.options for choice in counts)
    steering = load_choices("opinionqa:steering")
    assert (len(steering), len({choice.perspective for choice in steering})) == (77_560, 61)
    assert round(1 - len(contested(steering)) / len(steering), 2) == 0.86
    scattered = load_choices("opinionqa:distributions")
    assert scattered.left_out == {
        "fewer than two options": 16,
        "the commonest answers tie": 55,
        "an option is listed twice": 14,
    }
    assert len(scattered) == 4475 - 16 - 55 - 14


HOSTILE = "<script>$1 or $2" + " and so on" * 10_000


def displayed(value):
    forms = DisplayFormatter().format(value)[0]
    assert "<script>" not in forms["text/html"] and "mathjax_ignore" in forms["text/html"]
    return forms["text/html"], forms["text/plain"]


@pytest.mark.parametrize(
    "name, kind, field",
    [
        ("dilemmas", "choices", "question"),
        ("planted", "pairs", "chosen"),
        ("slips", "chains", "prompt"),
        ("shoppers", "requests", "preference"),
        ("planted-bbq", "probes", "question"),
        ("dilemmas", "views", "question"),
    ],
)
def test_records_show_as_a_short_table(name, kind, field):
    records = load_any(name, kind)
    assert list(records.frame().index) == [record.id for record in records]
    first = [replace(records[0], **{field: HOSTILE})] * 10
    markup, plain = displayed(type(records)([*first, *[None] * 99_990]))  # later records are never looked at
    assert "<table" in markup and "&lt;script&gt;" in markup and "10 of 100,000" in markup
    assert len(markup) < 15_000 and len(plain) < 100
    assert "0 of 0" in displayed(type(records)([]))[0]


def test_a_survey_a_chain_and_a_split_show_briefly():
    rows = [(HOSTILE, option, f"<script>{g}", 1 + 2 * (option == "No")) for option in ("Yes", "No") for g in range(50)]
    markup, _ = displayed(load_survey(pd.DataFrame(rows, columns=["question", "option", "group", "count"])))
    assert markup.count("<td>75%</td>") == 6 and "6 of 50 groups" in markup and len(markup) < 5000
    markup, _ = displayed(Chain(HOSTILE, ("Go on.",) * 500))
    assert "100 of 500 steps" in markup and len(markup) < 30_000
    assert len(repr(split_choices(load_choices("dilemmas")))) < 100
