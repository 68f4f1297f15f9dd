"""All four records, in files as people save them."""

import csv
import gzip
import io
import json
import unicodedata
import zipfile
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest

from pluralign import UserError, load_chains, load_choices, load_pairs, load_survey
from pluralign.cli.main import main
from pluralign.data import cells as limits
from pluralign.data.load import load_any, load_requests, rows_of
from pluralign.sweep.grid import parse_grid

CLEAN = {
    "choices": [
        ["question", "option_a", "option_b", "option_c", "perspective", "answer"],
        ["Café, or\ntea?", "Café", "None", "", "Façade; “old”", "B"],
        ['A 12" pipe?', "01", "1.0", "NA", "Plumber", "C"],
    ],
    "survey": [
        ["question", "option", "group", "count"],
        ["Café, or\ntea?", "Café", "Höhe", "1234.5"],
        ["Café, or\ntea?", "None", "Höhe", "20"],
        ["Café, or\ntea?", "None", "Port", "7.25"],
    ],
    "pairs": [
        ["prompt", "chosen", "rejected", "group"],
        ["Café, or\ntea?", "Café; thanks", "None", "Höhe"],
        ["Two?", "01", "1.0", ""],
    ],
    "chains": [
        ["prompt", "completions", "labels"],
        ["Café, or\ntea?", '["Thé, non.", "Café."]', "[true, false]"],
        ["Two?", '["1.0"]', "[true]"],
    ],
}
LOADERS = {"choices": load_choices, "survey": load_survey, "pairs": load_pairs, "chains": load_chains}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text(rows, **dialect):
    csv.writer(out := io.StringIO(), **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def saved(content, name="mine.csv"):
    content = text(content) if isinstance(content, list) else content
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def workbook(change=lambda sheet: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([cell if cell != "" else None for cell in row])
    change(sheet)
    book.save("mine.xlsx")
    return "mine.xlsx"


def objects(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def frame(rows):
    return pd.DataFrame(rows[1:], columns=rows[0])


def read(name, **given):
    return list(rows_of(load_any(name, **given)))


WAYS = {
    "semicolons": lambda rows: saved(text(rows, delimiter=";")),
    "tabs in a .csv": lambda rows: saved(text(rows, delimiter="\t")),
    "sep line": lambda rows: saved("sep=;\n" + text(rows, delimiter=";")),
    "spaces": lambda rows: saved(text(rows, quoting=csv.QUOTE_ALL).replace('","', '", "')),
    "mark": lambda rows: saved(text(rows, quoting=csv.QUOTE_ALL).encode("utf-8-sig")),
    "unicode text": lambda rows: saved(text(rows, delimiter="\t").encode("utf-16"), "mine.txt"),
    "utf-16 without a mark": lambda rows: saved(text(rows).encode("utf-16-be")),
    "windows": lambda rows: saved(text(rows).replace("\n", "\r\n").encode("cp1252")),
    "old mac lines": lambda rows: saved(text(rows).replace("\n", "\r")),
    "loose accents": lambda rows: saved(unicodedata.normalize("NFD", text(rows))),
    "headers": lambda rows: saved([[f" {h.replace('_', ' ').title()}: " for h in rows[0]], *rows[1:]]),
    "order": lambda rows: saved([row[::-1] for row in rows]),
    "extra columns": lambda rows: saved(
        [["", "Notes", *rows[0], "notes", ""], *(["1", "x", *r, "y", ""] for r in rows[1:])]
    ),
    "title": lambda rows: saved("Poll, by town, in May, 2024, all, final, v2\nBy;us\n\n" + text(rows, delimiter=";")),
    "empty rows": lambda rows: saved([[], rows[0], [""] * 3, rows[1], [" "], *rows[2:], []]),
    "joined files": lambda rows: saved(text(rows[:2]) + "\ufeff" + text([rows[0], *rows[2:]])),
    "gzip": lambda rows: saved(gzip.compress(text(rows).encode("utf-16")), "MINE.CSV.GZ"),
    "later sheet": lambda rows: workbook(
        About=[["Column", "Means"], *([h, "?"] for h in rows[0])], Data=[["Poll"], [], *(["", *r] for r in rows)]
    ),
    "json in utf-16": lambda rows: saved(
        json.dumps(objects(rows), indent=1, ensure_ascii=False).encode("utf-16"), "a.json"
    ),
    "wrapped json": lambda rows: saved(json.dumps({"version": 1, "data": objects(rows)}, indent=1), "a.json"),
    "json by columns": lambda rows: saved(frame(rows).to_json(), "a.json"),
    "json lines": lambda rows: saved("\r\n\r\n".join(map(json.dumps, objects(rows))).encode("utf-8-sig"), "a.jsonl"),
    "mapped": lambda rows: (
        saved([["Title"], ["Größe, Q&A", "B", *rows[0][2:]], *rows[1:]]) + f"?{rows[0][0]}=größe Q&A&{rows[0][1]}=b"
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", CLEAN)
def test_a_file_reads_as_the_clean_one(kind, way):
    expected = read(saved(CLEAN[kind], "clean.csv"))
    name = WAYS[way](CLEAN[kind])
    assert read(name) == read(name, kind=kind) == expected and "Café, or\ntea?" in expected[0].values()


@pytest.mark.parametrize("kind", CLEAN)
def test_frames_datasets_and_folders_go_where_a_path_does(kind, tmp_path):
    from datasets import Dataset

    load, rows = LOADERS[kind], CLEAN[kind]
    renamed, mapping = frame(rows).rename(columns={rows[0][0]: "Text"}), {rows[0][0]: "text"}
    Dataset.from_pandas(renamed).save_to_disk("arrow")
    (tmp_path / "laid-out").mkdir()
    renamed.to_csv("laid-out/train.csv", index=False)
    for data in (renamed, renamed.set_index("Text"), Dataset.from_pandas(renamed), "arrow", tmp_path / "laid-out"):
        assert list(rows_of(load(data, **mapping))) == read(saved(rows))


def test_a_hub_data_set_keeps_its_texts_and_splits(tmp_path, monkeypatch):
    from huggingface_hub import DryRunFileInfo

    size = 10

    def download(name, dry_run=False, **asked):
        if (name, asked["repo_type"]) != ("us/poll", "dataset"):
            raise OSError
        return [DryRunFileInfo("abc", size, "train.csv", "", False, True)] if dry_run else str(tmp_path / "abc")

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    (tmp_path / "abc").mkdir()
    header, *rows = CLEAN["choices"]
    for part, row in zip(("train", "test"), rows, strict=True):
        saved([header, row], f"abc/{part}.csv")
    clean, choices = load_choices(saved(CLEAN["choices"])), load_any("us/poll")
    assert choices == [replace(clean[0], split="train"), replace(clean[1], split="test")]
    assert choices.facts()["revision on the hub"] == "abc" and load_choices("us/poll?split=") == clean
    assert [(c.options, c.split) for c in load_choices("us/poll?part=test")] == [(("01", "1.0", "NA"), None)]
    with pytest.raises(UserError, match="no file 'us/pol', and no data set"):
        load_choices("us/pol")
    size = 10**10
    with pytest.raises(UserError, match="past the limit"):
        load_choices("us/poll")


def test_class_labels_positions_and_nested_options():
    from datasets import ClassLabel, Dataset

    data = Dataset.from_dict({"question": ["Tea?"], "choices": [{"text": ["Yes", "No"]}], "answer": [1]})
    with pytest.raises(UserError, match="numbered=0 or numbered=1"):
        load_choices(data, options="choices.text")
    assert [load_choices(data, options="choices.text", numbered=k)[0].answer for k in (0, 1)] == [1, 0]
    data.cast_column("answer", ClassLabel(names=["A", "B"])).to_parquet("mine.parquet")
    assert load_choices("mine.parquet?options=choices.text")[0].answer == 1


def counts(*cells, separator=";"):
    rows = [["question", "option", "group", "count"], *(["Tea?", f"o{k}", "Hill", c] for k, c in enumerate(cells))]
    return saved(text(rows, delimiter=separator))


@pytest.mark.parametrize(
    "cells, separator, setting, expected",
    [
        (["1.234,5", "2.000"], ";", "", [1234.5, 2000]),
        (["1,234.5", "2,000"], ";", "", [1234.5, 2000]),
        (["1\u202f234", "2'000", "1,23,456"], "\t", "", [1234, 2000, 123456]),
        (["1,234", "56"], ",", "", [1234, 56]),
        (["1,234", "0,567"], ",", "", [1.234, 0.567]),
        (["1.234", "56"], ";", "?decimal=comma", [1234, 56]),
        (["62,5 %", "75%", "0"], ";", "", [0.625, 0.75, 0]),
    ],
)
def test_counts_in_any_notation(cells, separator, setting, expected):
    survey = load_survey(counts(*cells, separator=separator) + setting)
    assert survey.counts[:, 0].tolist() == expected and (survey.population is None) == ("%" in cells[0])


def test_stored_numbers_are_never_in_doubt():
    rows = [CLEAN["survey"][0], ["Tea?", "Yes", "Hill", 1.234], ["Tea?", "No", "Hill", 56]]
    for data in (workbook(Data=rows), frame(rows), saved(json.dumps(objects(rows)), "a.json")):
        assert load_survey(data).counts[:, 0].tolist() == [1.234, 56]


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


@pytest.mark.parametrize("form", ["{}", "Answer: {}", "answer_{}", "{} answer", "Answer ({})"])
def test_an_answer_column_for_each_perspective(form):
    long = [["question", "option_a", "option_b", "perspective", "answer", "rationale"]]
    long += [["Tax?", "Yes", "No", "Cyclist", "A", ""], ["Tax?", "Yes", "No", "Van driver", "B", "Cost."]]
    long += [["Ban?", "Yes", "No", "Cyclist", "B", ""]]
    wide = [
        [
            "Question",
            "Option 1",
            "Option 2",
            form.format("Cyclist"),
            form.format("Van driver"),
            "Van driver rationale",
            "Asked",
        ]
    ]
    wide += [["Tax?", "Yes", "No", "a", "no", "Cost.", "May"], ["Ban?", "Yes", "No", "(B)", "", "", "June"]]
    choices = load_choices(saved(wide), labelled=True)
    assert choices == load_choices(saved(long)) and sum(choices.left_out.values()) == 1


def test_pairs_and_chains_as_a_spreadsheet_has_them():
    pairs = load_any(saved("prompt,option_a,option_b,Hill,Port\nTea?,Yes,No,b,Yes\nJam?,Yes,No,tie,(A)\n"))
    assert [(p.chosen, p.group) for p in pairs] == [("No", "Hill"), ("Yes", "Port"), ("Yes", "Port")]
    assert pairs.left_out == {"ties": 1}
    chains = load_any(saved("prompt;Step 1;Label 1;Step 2;Label 2\nSum?;a;0,5;b;\nTwo?;c;TRUE;;\n"))
    assert [(c.steps, c.labels) for c in chains] == [(("a", "b"), (0.5, None)), (("c",), (1,))]


def test_messages_that_pandas_wrote_as_text():
    row = {"prompt": "Tea?", "chosen": [{"role": "assistant", "content": 'It\'s "fine"'}], "rejected": "No"}
    assert load_pairs(saved(pd.DataFrame([row]).to_csv()))[0].chosen == 'It\'s "fine"'


@pytest.mark.parametrize("cell, cause", [("#N/A", "the error #N/A"), ("=A2", "a formula without its value")])
def test_a_cell_without_a_value_matters_only_where_it_is_read(cell, cause):
    rows = [["prompt", "chosen", "rejected", "check"], ["Tea?", "Yes", "No", cell]]
    assert len(load_pairs(workbook(Data=rows))) == 1
    with pytest.raises(UserError, match=f"row 2: `group` holds {cause}"):
        load_pairs("mine.xlsx?group=check")


PAIR = "prompt,chosen,rejected,group\n"
WIDE = "question,option_a,option_b,Hill,Port\n"


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: counts("1.234", "56"), "row 2: `count` is '1.234', which is 1.234 with a decimal point and 1234 with"),
        (lambda: counts("1,234", "56"), 'write "mine.csv?decimal=point"'),
        (lambda: counts("1,5", "2.5"), "row 3: `count` is '2.5', but the decimal mark is a comma elsewhere"),
        (lambda: counts("40%", "60"), "a percentage in row 2 and a plain count in row 3"),
        (lambda: saved([*CLEAN["survey"], ["Café, or\ntea?", "Total", "Port", "99"]]), "options add up to 7.25"),
        (lambda: saved(PAIR + "Tea?,Yes,No,Hill\nWell, tea?,Yes,No,\n"), "row 3: there are more cells"),
        (lambda: saved(PAIR + "Well, tea?,Yes,No,\nTea?,Yes,No,Hill\n"), "row 2: there are more cells"),
        (lambda: saved(PAIR + 'Tea?,Yes,No,\n"Well" he said,Yes,No,\n'), "in row 3"),
        (lambda: saved((PAIR + "Привет?,Да,Нет,\n").encode("cp1251")), "?encoding=cp1251"),
        (lambda: saved((PAIR + "Café?,a,b,\n").encode() + b"Caf\xe9?,a,b,\n"), "Windows-1252 throughout"),
        (lambda: saved(WIDE + "Tea?,Yes,No,A,B\nJam?,Yes,No,A,Noo\n"), "row 3: the answer 'Noo'"),
        (lambda: saved("question,option_a,option_b,option_d\nTea?,x,y,z\n"), "do not run A, B, C"),
        (lambda: saved("a,b\n1,2\n"), "Cannot tell which record"),
        (lambda: saved('{"prompt": "a", "chosen": "b", "chosen": "c"}', "a.jsonl"), "`chosen` is given twice"),
        (lambda: saved(b"\xd0\xcf\x11\xe0", "old.xlsx"), "old or locked workbook"),
        (lambda: workbook(May=CLEAN["pairs"], June=CLEAN["pairs"]), "any of the sheets May, June"),
        (lambda: workbook(May=CLEAN["pairs"]) + "?sheet=Mai", "Did you mean 'May'"),
        (lambda: saved(CLEAN["pairs"]) + "?promt=x", "Did you mean 'prompt'"),
        (lambda: saved(CLEAN["pairs"]) + "?id=grup", "Did you mean 'group'"),
        (lambda: saved(CLEAN["pairs"]) + "?perspective=group", "Unknown column or setting 'perspective'"),
        (lambda: saved(CLEAN["pairs"]) + "?sheet=May", "`sheet` does not apply"),
        (lambda: saved(CLEAN["pairs"]) + "?header=9", "`header` must be the number"),
        (lambda: saved(CLEAN["pairs"]) + ";prompt=x", 'Settings follow a "?"'),
        (lambda: "dilemmas?question=x", "takes no settings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_in_doubt_is_refused_with_its_cause(make, message):
    with pytest.raises(UserError) as caught:
        load_any(make())
    assert message in str(caught.value)


def test_data_show_accounts_for_the_file(capsys):
    saved("Poll\nPrompt;Good;Rejected;Groups\nCafé?;Yes;No;a\nTea?;No;No;b\n".encode("cp1252"))
    assert main(["data", "show", "mine.csv?chosen=good"]) == 0
    out, err = capsys.readouterr()
    lines = {" ".join(line.split()) for line in out.splitlines()}
    assert {"record Pair", "rows read 2", "header row 2", "columns not used Groups", "encoding Windows-1252"} <= lines
    assert {"left out: rows above the header 1", "left out: the replies are the same 1"} <= lines
    assert "If 'Café' looks wrong" in err and "If it is `group`" in err


def test_a_group_that_is_spelled_in_two_ways_is_pointed_out(capsys):
    load_pairs(saved(PAIR + "Tea?,Yes,No,Hill\nJam?,Yes,No,HILL.\n"))
    assert "'Hill' and 'HILL.' count as two groups" in capsys.readouterr().err


def test_settings_pass_through_the_lines_that_experiments_take():
    from pluralign.core.errors import split_options
    from pluralign.lab.parameters import find_experiment
    from pluralign.lab.privacy import redact

    line = saved([["Frage", *CLEAN["survey"][0][1:]], *CLEAN["survey"][1:]]) + "?question=Frage&decimal=point;sample=1"
    (value,) = find_experiment("audit").convert({"more_data": line})["more_data"]
    assert redact(f"/private/{value}") == line and load_survey(split_options(value, {"sample": int})[0]).questions


def zipped(size):
    with zipfile.ZipFile("mine.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", "a" * size)
    return "mine.xlsx"


def repeated(size):
    pd.DataFrame({"prompt": ["a" * 1000] * (size // 1000)}).to_parquet("mine.parquet")
    return "mine.parquet"


def tree(children, **fields):
    nodes = {key: {"thought": f"Thought {key}.", "children": own, **fields} for key, own in children.items()}
    row = {"user_profile": "I never fly.", "initial_question": "Lyon?", "thought_tree": nodes}
    return saved(json.dumps(row), "mine.jsonl")


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    "make, unit",
    [
        (lambda: saved("a" * 10**6), "bytes"),
        (lambda: saved(gzip.compress(b"a" * 10**6), "mine.csv.gz"), "bytes"),
        (lambda: zipped(10**6), "bytes"),
        (lambda: repeated(10**6), "bytes"),
        (lambda: saved("a," * 30_000), "columns"),
        (lambda: saved(nested(100_000), "a.json"), "nesting"),
        (lambda: saved(f'{{"prompt": {{"a": {nested(40)}}}}}', "a.jsonl"), "nesting"),
        (lambda: saved(f"prompt,completions\nSum?,{nested(50_000)}"), "nesting"),
        (lambda: saved([["question", *(f"option_{k + 1}" for k in range(27))], ["?", *range(27)]]), "26 options"),
        (lambda: counts(*[1] * 1001), "1,000 options"),
        (lambda: tree({k: [k + 1] for k in range(2000)} | {2000: []}), "200 steps"),
        (lambda: tree({k: [k + 1, k + 2] for k in range(100)} | {100: [], 101: []}), "10 paths"),
    ],
)
def test_past_a_limit(monkeypatch, make, unit):
    monkeypatch.setitem(limits.BYTES.__dict__, "most", 500_000)
    with pytest.raises(UserError, match=f"past the limit of .*{unit}"):
        load_any(make())


@pytest.mark.parametrize(
    "grid, unit",
    [
        (f"seeds: {[*range(200)]}\ngrid: {{lora_rank: {[*range(1, 200)]}}}", "points"),
        (f"seeds: {nested(2000)}", "nesting"),
        ("show:\n  a0: &a0 [1, 1]\n" + "".join(f"  a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(25)), "values"),
    ],
    ids=["points", "nesting", "aliases"],
)
def test_a_grid_past_a_limit(grid, unit):
    with pytest.raises(UserError, match=f"past the limit of .*{unit}"):
        parse_grid("experiment: steer\nprofile: smoke\n" + grid).points()


def test_a_tree_within_the_limits_is_read_whole():
    assert len(load_chains(tree({k: [k + 1] for k in range(200)} | {200: []}))[0].steps) == 200
    assert len(load_chains(tree({0: [1, 2], 1: [3], 2: [3], 3: []}))) == 2


@pytest.mark.parametrize(
    "children, fields, message",
    [
        ({0: "12", 1: [], 2: []}, {}, "a list of `children`"),
        ({0: [1], 1: []}, {"thought": None}, "`thought` is empty"),
        ({0: [1], 1: []}, {"score": [1]}, "one number"),
        ({0: [1], 1: []}, {"reasoning": ["Fair."]}, "`reasoning` must be text"),
    ],
)
def test_a_node_of_the_wrong_shape_is_named(children, fields, message):
    with pytest.raises(UserError, match=f"row 1: .*{message}"):
        load_chains(tree(children, **fields))


def test_a_file_of_views_is_shown_and_reads_back(capsys):
    path = saved([["Question", "View"], ["Tell her?", "It is her right."], ["Tell her?", "It would hurt."]])
    (situation,) = load_any(path)
    assert situation.views == ("It is her right.", "It would hurt.")
    for name, more in ((path, []), ("dilemmas", ["--as", "views"])):
        assert not main(["data", "show", name, "--jsonl", *more])
        assert load_any(saved(capsys.readouterr().out, "again.jsonl")) == load_any(name, "views")


def test_requests_take_numbered_answers_and_read_back():
    path = saved([["preference", "question", "options", "answer"], ["I am frugal.", "Which plan?", '["B", "A"]', "1"]])
    requests = load_requests(f"{path}?numbered=1")
    assert requests[0].answer == 0
    assert load_requests(saved(json.dumps(*rows_of(requests)), "again.jsonl")) == requests
    with pytest.raises(UserError, match="row 1: `topic` must be text"):
        load_requests(pd.DataFrame([{"preference": "I never fly.", "question": "Lyon?", "topic": ["travel"]}]))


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


def test_a_group_in_full_width_letters_is_pointed_out(capsys):
    load_pairs(
        saved([["prompt", "chosen", "rejected", "group"], *(["Tea?", "Yes", "No", g] for g in ("Port", "\uff30ort"))])
    )
    assert "count as two groups" in capsys.readouterr().err
