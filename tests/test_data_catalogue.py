"""Finding and downloading a set by its name."""

import hashlib
import json
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from pluralign import (
    UserError,
    load_choices,
)
from pluralign.data.catalogue import SETS, find, kinds
from pluralign.data.sources import download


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
        layouts = SETS["opinionqa"].layouts
        local = partial(download, f"http://127.0.0.1:{server.server_port}", hashes)
        monkeypatch.setitem(layouts, "distributions", replace(layouts["distributions"], download=local))
        try:
            if intact:
                assert [(c.question, c.answer) for c in load_choices("opinionqa:distributions")] == [("Well?", 1)]
            else:
                with pytest.raises(UserError, match="SHA256"):
                    load_choices("opinionqa:distributions")
        finally:
            server.shutdown()
    assert bool(find("opinionqa")) == intact


@pytest.mark.parametrize("name", SETS)
def test_a_set_says_whose_it_is_and_what_it_holds(name):
    named = SETS[name]
    assert not named.private, "give it `terms`"
    assert named.address or not named.restricted, "give it an `address`"
    assert {*kinds(name)} <= {"choices", "survey", "pairs", "chains", "requests", "views", "probes"}
    assert named.stand_in is None or not SETS[named.stand_in].restricted
