"""The patches are applied to synthetic files, because this repository contains none of ALVR's source."""

import copy

import pytest

from wearer.sources.alvr.installer import install_tap, uninstall_tap
from wearer.sources.alvr.revisions import load_revisions
from wearer_models.core.errors import WearerError

CONNECTION_PATH = "alvr/server_core/src/connection.rs"


def create_unpatched_files(revision):
    files = {}
    for region in revision.regions:
        content = files.get(region.file, "// header\n")
        if f"    {region.start}\n" not in content:
            content += f"    {region.start}\n"
        files[region.file] = content + (f"    body(1);\n    {region.end}\n" if region.end else "")
    return {name: content.encode() for name, content in files.items()}


def replace_digests(revision):
    files = create_unpatched_files(revision)
    regions = [
        copy.replace(region, sha256=region.sha256 and region.compute_digest(files[region.file]))
        for region in revision.regions
    ]
    return copy.replace(revision, regions=regions)


REVISIONS = [replace_digests(revision) for revision in load_revisions()]


def create_checkout(directory, revision, line_ending=b"\n"):
    for name, content in create_unpatched_files(revision).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.replace(b"\n", line_ending))
    return directory


def read_tree(directory):
    return {
        path.relative_to(directory).as_posix(): path.is_file() and path.read_bytes() for path in directory.rglob("*")
    }


@pytest.fixture(params=REVISIONS, ids=lambda revision: revision.name)
def revision(request):
    return request.param


def test_both_revisions_are_packaged():
    assert [revision.git_ref for revision in load_revisions()] == ["v20.14.1", "6b75f2f1"]


def test_every_multiline_region_has_a_digest():
    assert all(bool(region.end) == bool(region.sha256) for revision in load_revisions() for region in revision.regions)


@pytest.mark.parametrize("line_ending", [b"\n", b"\r\n"])
def test_install_is_idempotent_and_uninstall_restores_every_byte(tmp_path, revision, line_ending):
    before = read_tree(create_checkout(tmp_path, revision, line_ending))
    assert install_tap(tmp_path, REVISIONS) == (revision, True)
    after = read_tree(tmp_path)
    assert after[CONNECTION_PATH].count(b"wearer hook" + line_ending) == 3
    assert after["alvr/server_core/src/wearer_hook/revision.rs"] == (revision.directory / "revision.rs").read_bytes()
    assert after["alvr/wearer_tap/src/accounts/windows.rs"]
    assert install_tap(tmp_path, REVISIONS) == (revision, False)
    assert read_tree(tmp_path) == after
    assert uninstall_tap(tmp_path, REVISIONS)
    assert read_tree(tmp_path) == before
    assert not uninstall_tap(tmp_path, REVISIONS)


def test_lines_are_inserted_at_the_attachment_points_despite_unrelated_changes(tmp_path, revision):
    for name, content in create_unpatched_files(revision).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        reformatted = content.replace(b"body(1);", b"body(\n1\n); // A comment.")
        (tmp_path / name).write_bytes(b"unrelated();\n" * 3 + reformatted + b"unrelated();\n")
    assert install_tap(tmp_path, REVISIONS) == (revision, True)
    attachment_points = [region for region in revision.regions if region.insertion]
    assert len(attachment_points) == 6
    for region in attachment_points:
        comment = "#" if region.file.endswith(".toml") else "//"
        expected = f"\n    {region.insertion} {comment} wearer hook\n    {region.end or region.start}\n"
        assert expected in (tmp_path / region.file).read_text()


def test_interrupted_install_is_completed(tmp_path, revision):
    install_tap(create_checkout(tmp_path, revision), REVISIONS)
    expected = read_tree(tmp_path)
    (tmp_path / CONNECTION_PATH).write_bytes(create_unpatched_files(revision)[CONNECTION_PATH])
    (tmp_path / "alvr/wearer_tap/src/lib.rs").unlink()
    assert install_tap(tmp_path, REVISIONS) == (revision, True)
    assert read_tree(tmp_path) == expected


def test_install_removes_source_files_of_an_earlier_version(tmp_path, revision):
    install_tap(create_checkout(tmp_path, revision), REVISIONS)
    expected = read_tree(tmp_path)
    (tmp_path / "alvr/wearer_tap/src/link.rs").touch()
    install_tap(tmp_path, REVISIONS)
    assert read_tree(tmp_path) == expected


@pytest.mark.parametrize("change", ["removed", "duplicated", "modified"])
def test_changed_region_is_reported_and_checkout_is_unmodified(tmp_path, revision, change):
    for region in revision.regions:
        start = region.start.encode()
        if change == "modified" and not region.end:
            continue
        replacement = {"removed": b"", "duplicated": start + b"\n" + start, "modified": start + b"\nmodify();"}[change]
        path = create_checkout(tmp_path, revision) / region.file
        path.write_bytes(path.read_bytes().replace(start, replacement))
        before = read_tree(tmp_path)
        with pytest.raises(WearerError, match=f"differ from {revision.name}") as error:
            install_tap(tmp_path, REVISIONS)
        assert f"`{region.start}` in {region.file}" in str(error.value)
        assert read_tree(tmp_path) == before


def test_uninstall_preserves_later_edits(tmp_path, revision):
    install_tap(create_checkout(tmp_path, revision), REVISIONS)
    (tmp_path / CONNECTION_PATH).write_bytes(b"// mine\n" + (tmp_path / CONNECTION_PATH).read_bytes())
    uninstall_tap(tmp_path, REVISIONS)
    assert (tmp_path / CONNECTION_PATH).read_bytes() == b"// mine\n" + create_unpatched_files(revision)[CONNECTION_PATH]


@pytest.mark.parametrize("action", [install_tap, uninstall_tap])
def test_unrelated_directory_is_rejected(tmp_path, action):
    with pytest.raises(WearerError, match="is not an ALVR checkout"):
        action(tmp_path, REVISIONS)


def test_command_rejects_unknown_revision_and_lists_supported_ones(tmp_path, cli):
    checkout = create_checkout(tmp_path / "alvr", REVISIONS[0])
    before = read_tree(checkout)
    result = cli("hook", "install", checkout, check=False)
    assert result.returncode == 1
    assert "v20.14.1 or 6b75f2f1" in result.stderr
    assert "is not in" in cli("hook", "uninstall", checkout).stdout
    assert read_tree(checkout) == before
