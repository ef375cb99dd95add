"""The requests whose responses are stored beside each saved recommender of tests/fixtures."""

from contextlib import suppress

from dayzero import InputError

NEW_ITEM = {"item_id": "p99", "title": "Copper Kettle", "description": "It boils water. " * 60}


def compute_lists(recommender):
    """Return each request's (item_id, score) rows, without the requests that the scorer refuses."""

    def recommend_after_adding_item():
        recommender.add_items([NEW_ITEM])
        return recommender.recommend(["p99", "p01"], k=5)

    requests = {
        "anonymous": lambda: recommender.recommend(k=5),
        "users": lambda: recommender.recommend(user=["u1", "u2"], k=5),
        "titles": lambda: recommender.recommend(["Oak Bowl", "p08"], dislikes=["p20"], k=5),
        "filtered": lambda: recommender.recommend(["p03"], where="stock>0", k=5),
        "similar": lambda: recommender.similar(["p03", "p04"], k=5),
        "search": lambda: recommender.search("a wooden seat for the garden", k=5),
        "added": recommend_after_adding_item,
    }
    lists = {}
    for name, request in requests.items():
        with suppress(InputError):
            lists[name] = request()[["item_id", "score"]].to_numpy().tolist()
    return lists
