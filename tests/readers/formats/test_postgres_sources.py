import json
import os
import uuid

import pytest
import sqlalchemy as sa
from samples import build_catalogue

from dayzero.readers.formats.databases import create_postgres_engine
from dayzero.readers.schemas.catalogues import read_catalogue
from dayzero.readers.schemas.interactions import read_ratings


@pytest.fixture
def create_database():
    if not (server_url := os.environ.get("DAYZERO_TEST_POSTGRES")):
        pytest.skip("DAYZERO_TEST_POSTGRES does not name a server")

    def create(*statements):
        name = f"t{uuid.uuid4().hex}"
        url = f"{server_url.rpartition('/')[0]}/{name}"
        for target, script in ((server_url, [f"CREATE DATABASE {name}"]), (url, statements)):
            engine = create_postgres_engine(target)
            with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                for statement in script:
                    connection.exec_driver_sql(statement)
            engine.dispose()
        return url

    return create


def test_a_materialized_view_is_a_source(create_database):
    url = create_database("CREATE MATERIALIZED VIEW items AS SELECT 7 AS id, 'Mug' AS title")
    assert read_catalogue(url).titles == ["Mug"]


def test_items_are_found_inside_jsonb(create_database):
    properties = json.dumps({"name": "Order", "products": [{"sku": "f1"}, {"sku": "f2"}]})
    url = create_database(f"CREATE TABLE t AS SELECT 1 AS user_id, '{properties}'::jsonb AS data")
    assert read_ratings(url, build_catalogue()).table["item_id"].tolist() == ["f1", "f2"]


def test_no_statement_is_prepared_on_the_server(create_database):
    engine = create_postgres_engine(create_database())
    query = sa.text("SELECT count(*) FROM pg_prepared_statements")
    with engine.connect() as connection:
        assert {connection.scalar(query) for _ in range(20)} == {0}
    engine.dispose()
