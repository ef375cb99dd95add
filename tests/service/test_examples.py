from projects import REPOSITORY

from dayzero.scorers.registry import build_scorer


def test_every_body_has_examples_and_the_service_accepts_them(open_replica):
    scorer = build_scorer("auto", {"encoder": "none"}, model="none")
    replica = open_replica("s.db", str(REPOSITORY / "examples/products.csv"), scorer=scorer)
    sent_paths = set()
    for template, operations in replica.request_ok("GET", "/openapi.json")["paths"].items():
        path = template.format(name="home", user_id="ann", item_id="")
        for method, operation in operations.items():
            for content in operation.get("requestBody", {}).get("content", {}).values():
                for example in content["examples"].values():
                    response = replica.request_ok(method, path, example["value"])
                    assert response.get("items") != []
                    sent_paths.add(path)
                    if method == "put" and "{name}" in template:
                        replica.request_ok("DELETE", path)
    assert {"/recommend", "/events", "/experiments/home"} <= sent_paths
