"""Desktop notifications."""

import contextlib
import html
import os
import subprocess
import sys
import threading

_TITLE = "Wearer"
_TIMEOUT_S = 20

# The text is passed in an environment variable, so that PowerShell never parses it as code.
_POWERSHELL_SCRIPT = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing;"
    "$icon = New-Object System.Windows.Forms.NotifyIcon;"
    "$icon.Icon = [System.Drawing.SystemIcons]::Information; $icon.Visible = $true;"
    f"$icon.ShowBalloonTip(8000, '{_TITLE}', $env:WEARER_NOTIFICATION, 'Info'); Start-Sleep 8; $icon.Dispose()"
)


def show_notification(text: str) -> None:
    """Show `text` as a desktop notification, if the desktop supports them. Never blocks or raises."""
    with contextlib.suppress(RuntimeError):  # Raised during interpreter shutdown and at the thread limit.
        threading.Thread(target=_run_notifier, args=(text,), name="notification", daemon=True).start()


def _run_notifier(text: str) -> None:
    if sys.platform == "win32":
        command, flags = ["powershell", "-NoProfile", "-Command", _POWERSHELL_SCRIPT], subprocess.CREATE_NO_WINDOW
    else:
        # notify-send expands backslashes, and the notification server parses markup.
        body = html.escape(text, quote=False).replace("\\", "\\\\")
        command, flags = ["notify-send", f"--app-name={_TITLE}", "--", _TITLE, body], 0
    with contextlib.suppress(OSError, ValueError, subprocess.TimeoutExpired):
        subprocess.run(
            command,
            env=os.environ | {"WEARER_NOTIFICATION": text},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_TIMEOUT_S,
            creationflags=flags,
        )
