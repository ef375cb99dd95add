import json
import zipfile

from projects import REPOSITORY

from dayzero.lineage.records import RunRecord


def test_a_released_run_record_is_written_back_with_the_same_keys():
    with zipfile.ZipFile(REPOSITORY / "tests/fixtures/handoff-v1.zip") as bundle:
        expected = json.loads(bundle.read("run.json"))
    expected["places"] = {"…/log.csv": "/srv/log.csv"}
    expected["handoff"] = {"run": expected["run"], "theirs": {"a": 1}, "ours": {"a": 2}}
    record = RunRecord.from_bytes(json.dumps(expected).encode(), "run.json")
    assert record.full_paths == expected["places"]
    assert record.handoff.imported_parameters == {"a": 1}
    assert json.loads(record.model_dump_json(exclude_unset=True)) == expected
