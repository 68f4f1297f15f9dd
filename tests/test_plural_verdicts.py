from dataclasses import replace

import pandas as pd

from pluralign.plural.verdicts import Claim, above, answer


def test_an_answer_follows_its_weakest_claim_and_says_how_to_decide(run):
    holds, fails, open_ = (
        Claim("x", (low + high) / 2 + 0.001, low, high, 0.02)
        for low, high in [(0.01, 0.2), (-0.1, 0.01), (-0.098, 0.098)]
    )
    assert [answer(run, claims)[0][:3] for claims in ([holds], [holds, open_], [open_, fails])] == ["Yes", "Und", "No,"]
    *_, seen, command = answer(run, [open_])
    assert "0.140" in seen and command.endswith(
        "pluralign run overton --profile paper -p data 'my data.csv' -p methods '[]' -p scorer words"
    )
    assert Claim("x", 0.002, 0.001, 0.003, 0.02).sign == -1 and Claim("x", 0, 0, 0, 0.02).sign == 0
    no_loss = above("x", pd.DataFrame({"value": [0.001], "low": [-0.04], "high": [0.04]}), -0.05)
    assert [replace(no_loss, tests=tests).sign for tests in (1, 5)] == [1, 0]
