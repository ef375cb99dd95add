"""A saved recommender runs the models that it was fitted with, or refuses."""

import shutil

import models
import pytest
from pandas.testing import assert_frame_equal
from samples import FILMS

from dayzero import InputError, Recommender

NEW_ITEMS = [{"item_id": "new", "title": "Solaris"}]


def recommend_new_item(recommender):
    recommender.add_items(NEW_ITEMS)
    return recommender.recommend("Solaris")


CASES = {
    "encoder, search": ("bert", "sentence", "encoder", lambda r: r.search("space")),
    "encoder, new item": ("bert", "sentence", "encoder", recommend_new_item),
    "reader": ("gpt2", "index", "model", recommend_new_item),
    "likelihood": ("gpt2", "likelihood", "model", lambda r: r.recommend("Up")),
    "nextsentence": ("bert", "nextsentence", "model", lambda r: r.recommend("Up")),
}


@pytest.mark.parametrize(("architecture", "scorer", "setting", "use"), CASES.values(), ids=CASES)
def test_a_directory_with_other_weights_is_refused(
    tiny, tmp_path, architecture, scorer, setting, use
):
    directory = shutil.copytree(tiny(architecture), tmp_path / "model")
    recommender = Recommender(FILMS, scorer=scorer, settings={setting: str(directory)})
    recommender.save(path := tmp_path / "saved")
    expected = use(recommender)

    shutil.copytree(
        models.save_tiny_model(tmp_path, architecture, seed=1), directory, dirs_exist_ok=True
    )
    with pytest.raises(InputError, match=r"has changed.*fit the recommender again"):
        use(Recommender.load(path))
    (refitted := Recommender.load(path)).refit()
    assert use(refitted)["score"].tolist() != expected["score"].tolist()

    shutil.copytree(tiny(architecture), directory, dirs_exist_ok=True)
    assert_frame_equal(use(Recommender.load(path)), expected)


def test_a_hub_model_keeps_its_revision_when_the_main_branch_moves(tiny, tmp_path, monkeypatch):
    requested_revisions = []

    def fail_download(name, revision, **_):
        requested_revisions.append(revision)
        raise ConnectionError

    def publish(source, revision):
        shutil.copytree(source, repository / "snapshots" / revision)
        (repository / "refs/main").write_text(revision)

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", fail_download)
    (repository := tmp_path / "hub/models--shop--encoder").joinpath("refs").mkdir(parents=True)
    publish(tiny("bert"), "a" * 40)
    recommender = Recommender(FILMS, scorer="sentence", settings={"encoder": "shop/encoder"})
    recommender.save(path := tmp_path / "saved")
    expected = recommender.search("space")

    publish(models.save_tiny_model(tmp_path, "bert", seed=1), "b" * 40)
    assert_frame_equal(Recommender.load(path).search("space"), expected)
    shutil.rmtree(repository / "snapshots" / ("a" * 40))
    with pytest.raises(InputError, match="revision aaaaaaaaaaaa of the model 'shop/encoder'"):
        Recommender.load(path).search("space")
    assert requested_revisions == ["a" * 40]
