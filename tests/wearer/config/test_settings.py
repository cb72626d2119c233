import msgspec
import pytest

from wearer.common.home import Home
from wearer.config.settings import Settings, load_settings
from wearer_models.core.errors import WearerError


def test_keys_and_defaults():
    assert msgspec.to_builtins(Settings()) == {
        "listen": "tcp://127.0.0.1:5757",
        "timeout_s": 5.0,
        "record": True,
        "min_free_mb": 0.0,
        "expire_unlabelled_days": 0.0,
        "max_archive_gb": 20.0,
        "history": True,
        "notices": True,
        "headset_notices": True,
        "overlay_address": "",
        "on_change": [],
        "on_change_timeout_s": 30.0,
        "allowed_accounts": [],
        "capture_runtime": "auto",
        "capture_groups": ("body", "eyes", "hands", "face"),
        "capture_vrcft": False,
        "log_names": False,
        "enrol_seconds": 90.0,
        "recipe": "default",
        "recipes": {},
    }


@pytest.mark.parametrize(
    ("text", "key"),
    [
        *((f"timeout_s = {value}", "timeout_s") for value in ("0", "nan", "inf", "true", '"5"', "9" * 400)),
        ("min_free_mb = -1", "min_free_mb"),
        ("record = 1", "record"),
        ("recipes = 3", "recipes"),
        ("recipes.behavr = 3", "recipes"),
        ("Timeout_S = 3", "did you mean"),
    ],
)
def test_invalid_value_names_the_file_and_the_key(tmp_path, text, key):
    home = Home(tmp_path)
    home.settings.write_text(text)
    with pytest.raises(WearerError, match=rf"settings\.toml: .*{key}"):
        load_settings(home)


def test_overrides_are_applied_and_validated(tmp_path):
    home = Home(tmp_path)
    home.settings.write_text("\ufefftimeout_s = 3\nrecord = false", encoding="utf-8")
    settings = load_settings(home, timeout_s=None, record=True, listen="localhost:1")
    assert (settings.timeout_s, settings.record, settings.listen) == (3.0, True, "tcp://127.0.0.1:1")
    with pytest.raises(WearerError, match=r"^(?!.*settings\.toml).*timeout_s"):
        load_settings(home, timeout_s=-1.0)
