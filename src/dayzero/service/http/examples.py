"""Request bodies for the API docs. They suit a service on examples/products.csv."""

from typing import Any

_RECOMMEND: dict[str, Any] = {
    "A customer's list": {"user_id": "ann", "k": 5},
    "Their cart": {"user_id": "ann", "scenario": "cart", "items": ["T05"], "show": ["price"]},
    "Filters and rules": {
        "user_id": "ann",
        "where": ["stock>0"],
        "pin": [{"item_id": "G02", "rank": 1}],
        "boost": [{"where": "price>30", "factor": 2}],
        "max_per": {"brand": 3},
    },
    "The second page of what is trending": {"scenario": "trending", "k": 10, "offset": 10},
}
_SIMILAR: dict[str, Any] = {
    "A product page": {"items": ["T05"], "user_id": "ann", "k": 4},
    "Dearer alternatives": {"items": ["T05"], "where": ["price>item.price"], "show": ["price"]},
}
_LIST_EXAMPLES: dict[str, dict[str, Any]] = {
    "recommend": _RECOMMEND,
    "similar": _SIMILAR,
    "search": {"In any words": {"text": "a gift for a gardener", "where": ["price<20"]}},
    "starters": {"Five to ask about": {"k": 5}},
}
_PURCHASE = {"user_id": "ann", "item_id": "T05", "count": 2, "value": 22}

# By method and path, each example's title and body.
REQUEST_EXAMPLES: dict[tuple[str, str], dict[str, Any]] = {
    **{
        ("post", f"{prefix}/{name}"): examples
        for name, examples in _LIST_EXAMPLES.items()
        for prefix in ("", "/preview")
    },
    ("post", "/events"): {
        "A view": [{"user_id": "ann", "item_id": "T05", "event": "view"}],
        "A purchase": [_PURCHASE | {"event": "purchase", "event_id": "order-1-line-1"}],
        "A refund": [_PURCHASE | {"event": "refund", "event_id": "refund-1-line-1"}],
    },
    ("put", "/items"): {
        "A change of stock": [{"item_id": "T05", "stock": 0}],
        "A new item": [{"item_id": "G99", "title": "Copper Watering Can", "price": 24, "stock": 5}],
    },
    ("put", "/scenarios/{name}"): {
        "A home page": {
            "k": 8,
            "where": ["stock>0"],
            "max_per": {"brand": 3},
            "rotate": {"after": 3},
        }
    },
    ("put", "/experiments/{name}"): {
        "An A/B test": {"variants": {"control": "trending", "treatment": "for_you"}},
        "Interleaving": {"variants": {"a": "trending", "b": "for_you"}, "mode": "interleaving"},
    },
    ("post", "/users/{user_id}/merge"): {"At login": {"from": "visitor-9"}},
}
