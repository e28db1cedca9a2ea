import pytest

from studies.spec import secrets
from studies.spec.secrets import HIDDEN, hidden, without_secrets

KEY = "sk-Zq81mPw0aL5xT7vB2nR4"


@pytest.mark.parametrize(
    "name",
    [
        "api_key",
        "OPENAI_API_KEY",
        "openaiApiKey",
        "wandb.key",
        "hf_token",
        "token",
        "slack_token",
        "password",
    ],
)
def test_a_setting_named_like_a_secret_is_hidden_at_any_depth(name):
    assert hidden({"a": [{name: KEY, "lr": 0.1}]}) == {"a": [{name: HIDDEN, "lr": 0.1}]}


def test_settings_of_models_stay():
    settings = {
        "token": "cls",
        "pad_token": "<|endoftext|>",
        "sort_key": "val_accuracy_top5_mean",
        "use_auth_token": True,
        "api_key": "${oc.env:KEY}",
        "variants": {"token": {"encoding": "token"}},
        "command": ["python", "--api-key", "{api_key}", "--use-hf-token", "--fast"],
    }
    assert hidden(settings) == settings


def test_a_secret_in_a_command_or_an_address_is_hidden():
    words = ["python", "--api-key", "abc", f"--token={KEY}", "db=postgres://me:hunter2@host/x", "abc"]
    assert hidden(words) == [
        "python",
        "--api-key",
        HIDDEN,
        f"--token={HIDDEN}",
        f"db=postgres://me:{HIDDEN}@host/x",
        "abc",
    ]
    assert hidden({"credentials": {"id": "x"}, "password": 1234}) == {
        "credentials": {"id": HIDDEN},
        "password": HIDDEN,
    }


def test_a_short_secret_leaves_other_words_whole(tmp_path):
    settings = {"password": "a", "api_key": KEY}
    assert without_secrets(f"a train x{KEY}", settings) == f"{HIDDEN} train x{HIDDEN}"
    (log := tmp_path / "log").write_bytes(b"\xff " + KEY.encode())
    secrets.scrub(log, settings)
    assert log.read_bytes() == b"\xff (hidden)"


def test_a_secret_can_neither_name_an_arm_nor_stay_hidden():
    with pytest.raises(ValueError, match="`variants`"):
        secrets.check({}, None, {"api_key": [KEY]}, None)
    with pytest.raises(ValueError, match=r"wandb\.key"):
        secrets.check({"wandb": {"key": HIDDEN}}, None, None, None)
