"""The service against its own OpenAPI description."""

import json
import subprocess
import sys
from pathlib import Path

# No schema can say which ids, titles and columns the catalogue has, so valid data may get a 422.
CONFIG = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "404", "409", "422"]

# An id may hold a slash, so GET and DELETE on this path name the user "ID/merge".
[[operations]]
include-path = "/users/{user_id}/merge"
checks.unsupported_method.enabled = false
"""


def test_schemathesis_finds_no_failure(start, tiny):
    arguments = ("--catalogue", "films.csv", "--ratings", "ratings.csv", "--model", tiny())
    service = start(*arguments, "--scorer", "index", "--no-refit", DAYZERO_API_KEY="key")
    Path("schemathesis.toml").write_text(CONFIG)
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"),
        *("--header", "Authorization: Bearer key", "--max-examples", "15", "--seed", "0"),
        # The previews have the bodies of the lists, so one of them is enough.
        *("--exclude-path-regex", "^/(refit|preview/s.*)$"),
        *("--phases", "examples,coverage,fuzzing", "--no-shrink"),
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_deeply_nested_json_is_refused(start):
    service = start("--catalogue", "films.csv", "--scorer", "chance")
    nested = "[" * 5000 + "]" * 5000
    for method, path, body in (
        ("PUT", "/items", f'[{{"item_id": "f0", "tags": {nested}}}]'),
        ("POST", "/events", f'[{{"user_id": {nested}}}]'),
        ("POST", "/recommend", f'{{"where": {nested}}}'),
    ):
        assert len(json.dumps(service.request_error(method, path, body))) < 200
