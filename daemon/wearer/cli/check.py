import typer

lazy from wearer.cli.terminal import TerminalProgress, print_result
lazy from wearer.common.home import Home
lazy from wearer.services.check import check_archive


def run_command() -> None:
    """Read all stored data, and quarantine damaged files."""
    result = check_archive(Home(), TerminalProgress(), print_result)
    if result.adopted_count:
        print_result(f"Added or updated {result.adopted_count} recordings in the catalogue, from their files.")
    fault_count = result.fault_count or "no"
    print_result(f"Checked {result.recording_count} recordings and {result.model_count} models: {fault_count} faults.")
    raise typer.Exit(bool(result.fault_count))
