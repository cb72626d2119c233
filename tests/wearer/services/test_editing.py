from functools import partial

import psutil
import pytest
from typer.testing import CliRunner

from wearer import WearerError
from wearer.cli import create_app
from wearer.protocol import client
from wearer.services.editing import lock_edits


def test_committed_change_succeeds_with_a_warning_if_the_daemon_hangs(daemon, trained, monkeypatch):
    psutil.Process(daemon().process.pid).suspend()
    monkeypatch.setattr(client, "send_command", partial(client.send_command, timeout_s=0.2))
    result = CliRunner().invoke(create_app("rename"), ["rename", "Amber", "Alder"])
    assert result.exit_code == 0
    assert "warning: the daemon may still use" in result.stderr
    assert trained.model().people[0] == "Alder"


def test_refresh_error_does_not_replace_the_error_of_the_edit(trained, monkeypatch):
    def raise_timeout(home):
        raise WearerError("timeout")

    warnings = []
    monkeypatch.setattr(client, "refresh_daemon", raise_timeout)
    with pytest.raises(WearerError, match="invalid label"), lock_edits(trained.home, warnings.append):
        raise WearerError("invalid label")
    assert len(warnings) == 1
