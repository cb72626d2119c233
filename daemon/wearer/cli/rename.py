from wearer.cli.terminal import TerminalProgress, print_result
from wearer.common.home import Home
lazy from wearer.services.editing import edit_archive
lazy from wearer.storage.edits import rename_person


def run_command(old: str, new: str) -> None:
    """Change a person's name in all recordings and models."""
    with edit_archive(Home(), TerminalProgress()) as archive:
        print_result(f"{old} is now called {rename_person(archive, old, new).name}.")
