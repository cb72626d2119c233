import pytest

from wearer.system.steam import get_running_app


def test_newest_running_game_is_returned(steam):
    steam.add_manifest(11, "Archery")
    steam.add_manifest(12, '咖啡 \\"Café\\"', steam.second_library)
    assert get_running_app() is None
    first = steam.launch_game(11)
    assert [get_running_app() for _ in range(4)] == ["Archery"] * 4
    second = steam.launch_game(12)
    assert get_running_app() == '咖啡 "Café"'
    steam.quit_game(second)
    assert get_running_app() == "Archery"
    steam.quit_game(first)
    assert get_running_app() is None


def test_steamvr_and_installers_are_not_games(steam):
    steam.add_manifest(11, "Archery")
    steam.launch_game(250820)
    steam.launch_game(11, "Install=1")
    assert get_running_app() is None
    steam.launch_game(11)
    steam.launch_game(250820)
    assert get_running_app() == "Archery"


def test_game_without_manifest_is_named_by_app_id(steam):
    steam.launch_game(3000000001)
    assert get_running_app() == "Steam app 3000000001"


def test_unreadable_manifest_raises_and_is_retried(steam):
    manifest = steam.directory / "steamapps/appmanifest_11.acf"
    manifest.mkdir()
    steam.launch_game(11)
    with pytest.raises(IsADirectoryError):
        get_running_app()
    manifest.rmdir()
    steam.add_manifest(11, "Archery")
    assert get_running_app() == "Archery"
