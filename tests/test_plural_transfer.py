import numpy as np
import pandas as pd
import pytest

from pluralign.plural.transfer import measure_transfer, transfer_answer


@pytest.mark.parametrize("right_with_another, word", [(0.2, "Yes"), (0.9, "No,")])
def test_accuracy_without_steering_is_no_transfer(run, right_with_another, word):
    rng = np.random.default_rng(0)
    rows = [
        {"data": data, "method": method, "condition": condition, "id": str(k), "cluster": k, "answer": 1}
        | {"finished": True, "forced": 0}
        | {
            "predicted": int(
                rng.random() < (0.2 if method == "direct" or (data, condition) == ("home", "swapped") else share)
            )
        }
        for data in ("home", "away")
        for method in ("direct", "sft")
        for condition, share in {"steered": 0.7, "swapped": right_with_another}.items()
        for k in range(100)
    ]
    assert transfer_answer(run, measure_transfer(pd.DataFrame(rows)))[0].startswith(word)
