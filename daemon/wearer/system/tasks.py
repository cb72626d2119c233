"""Registers the daemon and the hourly training as tasks of the Windows Task Scheduler."""

import getpass
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from xml.sax.saxutils import escape

from wearer.system.commands import run_commands
from wearer_models.core.errors import WearerError

# The defaults would skip a task on battery power and stop it after three days.
_TASK_TEMPLATE = """<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers>{trigger}</Triggers>
  <Principals>
    <Principal id="Author">
      <UserId>{account}</UserId><LogonType>InteractiveToken</LogonType><RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>{time_limit}</ExecutionTimeLimit>
    <Priority>{priority}</Priority>
  </Settings>
  <Actions Context="Author"><Exec><Command>"{program}"</Command><Arguments>{arguments}</Arguments></Exec></Actions>
</Task>
"""
_HOURLY_TRIGGER = (
    "<TimeTrigger><Repetition><Interval>PT1H</Interval></Repetition>"
    "<StartBoundary>2000-01-01T00:00:00</StartBoundary></TimeTrigger>"
)
_BELOW_NORMAL_PRIORITY, _IDLE_PRIORITY = 7, 10


def get_task_names() -> tuple[str, str]:
    """Return the names of the daemon's task and of the training task. All accounts share one namespace."""
    return f"Wearer ({getpass.getuser()})", f"Wearer train ({getpass.getuser()})"


def list_installed_tasks() -> list[str]:
    return [name for name in get_task_names() if not run_commands(["schtasks", "/Query", "/TN", name])]


def register_tasks(home_directory: Path, python_path: str, run_options: Sequence[str]) -> None:
    """Create or replace tasks that run `wearer run` with `run_options`, and `wearer train`, in `home_directory`."""
    if variable := re.search(r"%[^%\\\n]+%", f"{home_directory}\n{python_path}"):
        raise WearerError(f"the Task Scheduler would expand {variable[0]}; use a path without a pair of percent signs")
    account = escape("\\".join(filter(None, (os.environ.get("USERDOMAIN"), getpass.getuser()))))
    # A logon trigger needs no administrator if it names the account.
    logon_trigger = f"<LogonTrigger><UserId>{account}</UserId></LogonTrigger>"
    definitions = (
        (["run", *run_options], logon_trigger, "PT0S", _BELOW_NORMAL_PRIORITY),
        (["train", "--if-new", "--keep-better"], _HOURLY_TRIGGER, "PT6H", _IDLE_PRIORITY),
    )
    with tempfile.TemporaryDirectory() as directory:
        for name, (command, trigger, time_limit, priority) in zip(get_task_names(), definitions, strict=True):
            arguments = subprocess.list2cmdline(["-P", "-m", "wearer.cli.windowless", str(home_directory), *command])
            text = _TASK_TEMPLATE.format(
                trigger=trigger,
                account=account,
                time_limit=time_limit,
                priority=priority,
                program=escape(str(PureWindowsPath(python_path).with_name("pythonw.exe"))),
                arguments=escape(arguments),
            )
            (path := Path(directory, "task.xml")).write_text(text, "utf-16")
            if failure := run_commands(["schtasks", "/Create", "/F", "/TN", name, "/XML", str(path)]):
                raise WearerError(f"the task {name} was not created {failure}")


def start_daemon_task() -> str | None:
    """Restart the daemon's task. Return a description of the failure, or None."""
    run_commands(["schtasks", "/End", "/TN", get_task_names()[0]])
    return run_commands(["schtasks", "/Run", "/TN", get_task_names()[0]])


def remove_tasks(names: Sequence[str]) -> None:
    """Stop and delete the tasks `names`."""
    for name in names:
        run_commands(["schtasks", "/End", "/TN", name])
        if failure := run_commands(["schtasks", "/Delete", "/F", "/TN", name]):
            raise WearerError(f"the task {name} was not deleted {failure}")
