import ast
import subprocess
import sys
from pathlib import Path

import wearer
import wearer_models


def iterate_ast_nodes(directory):
    for path in directory.rglob("*.py"):
        yield from ast.walk(ast.parse(path.read_bytes()))


def get_loaded_modules(code):
    """Run `code` in a new interpreter and return the names in its `sys.modules`."""
    output = subprocess.check_output([sys.executable, "-c", f"import sys\n{code}\nprint(*sys.modules)"], text=True)
    return set(output.splitlines()[-1].split())


def test_wearer_models_imports_no_io_packages():
    imported_packages = set()
    for node in iterate_ast_nodes(Path(wearer_models.__file__).parent):
        if isinstance(node, ast.Import):
            imported_packages |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            imported_packages.add(node.module.partition(".")[0])
    assert "numpy" in imported_packages
    assert not imported_packages & {"wearer", "zmq", "sqlite3", "socket", "typer"}


def test_services_do_not_use_the_terminal():
    nodes = iterate_ast_nodes(Path(wearer.__file__).parent / "services")
    names = {ast.unparse(node) for node in nodes if isinstance(node, ast.Name | ast.Attribute)}
    assert "progress.track_items" in names
    assert not names & {"print", "input", "sys.stdin", "sys.stdout", "sys.stderr"}


def test_help_loads_no_heavy_modules():
    modules = get_loaded_modules("from wearer.cli import create_app\ncreate_app('')(['--help'], standalone_mode=False)")
    assert "wearer.cli.run" in modules
    assert not modules & {"numpy", "zmq", "rich", "pyarrow", "textual"}


def test_daemon_and_all_recipes_need_only_numpy(trained):
    for recipe in ("online", "behavr", "moore"):
        trained.train(recipe)
    modules = get_loaded_modules(
        "import wearer.server.daemon, wearer.api as api\n"
        "from wearer import simulate\n"
        "with api.Archive(api.Home()) as archive:\n"
        "    for metadata in archive.models.list_metadata(print):\n"
        "        assert len(list(api.Model(archive.load_model(metadata.id)).identify(simulate(0, 3)))) == 7"
    )
    assert "wearer_models.recipes.moore" in modules
    assert not modules & {"sklearn", "xgboost", "river", "scipy", "pandas", "pyarrow"}
