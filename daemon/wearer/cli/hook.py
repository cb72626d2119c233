import sys
from pathlib import Path
from typing import Annotated

import typer

from wearer.cli.terminal import print_result
lazy from wearer.sources.alvr.installer import install_tap, uninstall_tap
lazy from wearer.sources.alvr.revisions import load_revisions

app = typer.Typer(no_args_is_help=True, help="Add the tap to ALVR's source, or remove it.")

CheckoutArgument = Annotated[Path, typer.Argument(metavar="PATH", help="An ALVR checkout.")]


@app.command("install")
def run_install(path: CheckoutArgument) -> None:
    """Add or update the tap. An unsupported ALVR revision is not modified."""
    revision, is_changed = install_tap(path, load_revisions())
    outcome = "Added the tap to" if is_changed else "The tap is already in"
    print_result(f"{outcome} {path}, whose attachment points and types match ALVR {revision.name}.")
    if revision.git_ref.startswith("v20."):
        print_result("With Rust 1.100, run `cargo update ashpd` in that directory before you build.")
        if sys.platform == "linux":
            print_result("On Linux, ALVR 20 fails with error 303 under SteamVR 2.16 or later. Use 6b75f2f1 there.")
    print_result(f"Next, build ALVR's streamer as {path / 'wiki' / 'Building-From-Source.md'} describes.")
    print_result("The tap stays off until SteamVR is started with WEARER_TAP=on in its environment.")


@app.command("uninstall")
def run_uninstall(path: CheckoutArgument) -> None:
    """Remove the tap, and preserve all other edits."""
    if uninstall_tap(path, load_revisions()):
        print_result(f"Removed the tap from {path}. A streamer that was built with it contains it until you rebuild.")
    else:
        print_result(f"The tap is not in {path}.")
