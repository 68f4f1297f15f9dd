import json

import pytest

from pluralign import UserError, load_lm


@pytest.mark.parametrize(
    "config, message",
    [
        ({"model_type": "bert", "architectures": ["BertForMaskedLM"]}, "causal language model"),
        ({"model_type": "llama", "architectures": ["LlamaForSequenceClassification"]}, "causal language model"),
        ({"model_type": "bart", "is_encoder_decoder": True}, "causal language model"),
        ({"model_type": "homemade", "auto_map": {}}, "trust_remote_code"),
    ],
)
def test_a_model_of_the_wrong_kind_is_refused(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=message):
        load_lm(tmp_path)
