import pytest

from dayzero.lineage.redactor import Redactor, redact_settings

CREDENTIALS = {"db": {"con": "postgresql://ann:hunter22@db/shop"}, "api": ["ann", "open-sesame"]}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (
            {"db_password": 1234, "key": "sku"},
            {"db_password": "<redacted>", "key": "sku"},
        ),
        ({"max_tokens": 5, "use_token": True}, {"max_tokens": 5, "use_token": True}),
        (["ann", "hunter22", "x open-sesame"], ["ann", "<redacted>", "x <redacted>"]),
        ("mysql://bob:p/w@db/shop", "mysql://<redacted>@db/shop"),
        ("https://example.org/a?sig=1&b=2", "https://example.org/a?<redacted>"),
        (["/home/ann/a.csv", "data/a.csv", "/"], ["…/a.csv", "data/a.csv", "/"]),
    ],
)
def test_secrets_and_outside_paths_are_removed_and_nothing_else(value, expected):
    assert Redactor(CREDENTIALS).redact_value(value) == expected


def test_a_scorers_secret_is_removed_from_the_settings():
    settings = {"api_key": "abc", "start_token": False, "model": "/srv/small"}
    expected = {"api_key": "<redacted>", "start_token": False, "model": "…/small"}
    assert redact_settings({"settings": settings}) == {"settings": expected}
