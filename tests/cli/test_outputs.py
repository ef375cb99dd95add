"""What the commands write, and --load."""

import stat

import pytest
from projects import Project, assert_success, get_error_message

FILES = ("--catalogue", "films.csv", "--ratings", "ratings.csv", "--scorer", "ease")


@pytest.mark.parametrize("arguments", [("evaluate", "--report"), ("fit", "-o")])
def test_no_command_overwrites_an_input_or_has_wider_permissions(files, arguments):
    project, before = Project(files), (files / "ratings.csv").read_bytes()
    (files / "link.csv").symlink_to("ratings.csv")
    for name in ("ratings.csv", "./films.csv", "link.csv"):
        assert "one of the inputs" in get_error_message(
            project.run_command("dayzero", *arguments, name, *FILES)
        )
    assert (files / "ratings.csv").read_bytes() == before
    (files / "ratings.csv").chmod(0o600)
    assert_success(project.run_command("dayzero", *arguments, "output", *FILES))
    assert stat.S_IMODE((files / "output").stat().st_mode) == 0o600


def test_a_loaded_recommender_gives_the_output_of_its_files(dayzero, files):
    commands = [
        ("recommend", "--user", "u1"),
        ("similar", "Up", "Her"),
        ("evaluate", "--format", "csv"),
    ]
    expected = [dayzero(*arguments, *FILES, "--set", "l2=9").stdout for arguments in commands]
    assert dayzero("fit", *FILES, "--set", "l2=9", "-o", "saved").exit_code == 0
    for name in ("films.csv", "ratings.csv"):
        (files / name).unlink()
    assert [dayzero(*arguments, "--load", "saved").stdout for arguments in commands] == expected
    assert all(expected)
    (files / "comments.jsonl").write_text('{"body": "Films like Blade Runner and Toy Story 2"}\n')
    assert "<m>" in dayzero("mine", "comments.jsonl", "--load", "saved").stdout
    assert (
        "--load gives what --set would"
        in dayzero("recommend", "--load", "saved", "--set", "l2=1").stderr
    )
    assert (
        "fitted by ease, and not by rm2"
        in dayzero("recommend", "--load", "saved", "--scorer", "rm2").stderr
    )
