"""Sentence encoders against sentence-transformers, which is the reference."""

import json
import shutil

import numpy as np
import pytest
from samples import FILMS

from dayzero import InputError, Recommender
from dayzero.encoders.indexing import encode_query
from dayzero.encoders.sentences import build_item_texts
from dayzero.encoders.settings import ENGLISH_ENCODER, MULTILINGUAL_ENCODER
from dayzero.lm.sentence_config import read_sentence_config
from dayzero.lm.sentences import embed_sentences
from dayzero.lm.weights import resolve_model

TEXTS = [*FILMS["title"], "ΟΔΥΣΣΕΥΣ", "  Up  ", "Alien and Heat. " * 200]
POOLING_MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
PROMPTS = {"query": "Films such as ", "document": "The film "}


def load_reference(name):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(name), device="cpu")


def assert_matches_reference(name, tolerance=1e-4):
    reference, weights = load_reference(name), resolve_model(str(name))
    for is_query, encode in ((False, reference.encode_document), (True, reference.encode_query)):
        expected = encode(TEXTS, normalize_embeddings=True)
        actual = embed_sentences(weights, "stored", TEXTS, is_query=is_query)
        np.testing.assert_allclose(actual, expected, atol=tolerance)


def update_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


@pytest.fixture
def save_encoder(tiny, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    def save(mode="mean", layers=(), include_prompt=True, transformer=None, **options):
        modules = [
            Transformer(tiny("bert"), **(transformer or {})),
            Pooling(32, mode, include_prompt),
            *layers,
        ]
        model = SentenceTransformer(modules=modules, device="cpu", **options)
        model.save(str(directory := tmp_path / "encoder"), create_model_card=False)
        return directory

    return save


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_mode_with_prompts(save_encoder, include_prompt):
    directory = save_encoder(POOLING_MODES, include_prompt=include_prompt, prompts=PROMPTS)
    assert_matches_reference(directory)


def test_dense_layers_normalisation_and_truncation(save_encoder):
    import torch
    from sentence_transformers.sentence_transformer.modules import Dense, Dropout, Normalize

    torch.manual_seed(0)
    layers = [Normalize(), Dense(32, 24), Dropout(), Dense(24, 12, False, None), Normalize()]
    directory = save_encoder("cls", layers, truncate_dim=9)
    assert_matches_reference(directory)
    assert Recommender(FILMS, scorer="sentence", settings={"encoder": str(directory)}).search(
        "Alien", k=3
    )["rank"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "transformer",
    [{"max_seq_length": 7}, {"do_lower_case": True}, {"query_length": 5, "document_length": 9}],
    ids=str,
)
def test_token_limits_and_lower_casing(save_encoder, transformer):
    assert_matches_reference(save_encoder(transformer=transformer, prompts=PROMPTS))


def test_the_file_layout_of_older_releases(save_encoder):
    directory = save_encoder()
    flags = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True}
    pooling = {"word_embedding_dimension": 32, "pooling_mode_max_tokens": False, **flags}
    (directory / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (directory / "sentence_bert_config.json").unlink()
    limits = {"max_seq_length": 11, "do_lower_case": True}
    (directory / "sentence_roberta_config.json").write_text(json.dumps(limits))
    (directory / "config_sentence_transformers.json").unlink()
    assert_matches_reference(directory)


@pytest.mark.parametrize(
    ("prompts", "default_name", "expected"),
    [
        ({"query": "q", "passage": "p"}, None, ("q", "p")),
        ({"sts": "s"}, "sts", ("s", "s")),
        ({"query": "q", "document": ""}, "query", ("q", "")),
    ],
)
def test_prompts_under_other_names(save_encoder, prompts, default_name, expected):
    directory = save_encoder(prompts=prompts, default_prompt_name=default_name)
    config = read_sentence_config(resolve_model(str(directory)))
    assert (config.query_prompt, config.document_prompt) == expected


@pytest.mark.parametrize("architecture", ["bert", "llama"])
def test_a_plain_transformer_gets_the_default_pooling(tiny, architecture):
    assert_matches_reference(tiny(architecture))


@pytest.mark.parametrize("architecture", ["t5", "bert without a pooler"])
def test_a_checkpoint_of_the_encoder_alone(tiny, tmp_path, architecture):
    import transformers

    directory = shutil.copytree(tiny("bert"), tmp_path / "encoder")
    config = transformers.AutoConfig.from_pretrained(directory)
    if architecture == "t5":
        sizes = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(vocab_size=config.vocab_size, **sizes)
        transformers.T5EncoderModel(config).save_pretrained(directory)
    else:
        transformers.BertModel(config, add_pooling_layer=False).save_pretrained(directory)
    assert_matches_reference(directory)


def test_items_are_documents_and_a_search_is_a_query(save_encoder):
    directory = save_encoder("cls", prompts=PROMPTS)
    recommender = Recommender(FILMS, model="none", settings={"encoder": str(directory)})
    index, reference = recommender._fitted.index, load_reference(directory)
    texts = build_item_texts(recommender._data.catalogue)
    expected = reference.encode_document(texts, normalize_embeddings=True)
    np.testing.assert_allclose(index.sentences, expected, atol=1e-3)

    outputs = encode_query(index, "space", recommender._scorer.index_settings())
    expected = reference.encode_query(["space"], normalize_embeddings=True)
    np.testing.assert_allclose(outputs.sentences, expected, atol=1e-3)


@pytest.mark.real_model
@pytest.mark.parametrize("name", [ENGLISH_ENCODER, MULTILINGUAL_ENCODER])
def test_the_default_encoders(name):
    assert_matches_reference(name, tolerance=1e-3)


def test_what_is_not_supported_is_refused(save_encoder, tmp_path):
    from sentence_transformers.sentence_transformer.modules import Dense

    original = save_encoder(layers=[Dense(32, 8)])
    modules = json.loads((original / "modules.json").read_text())
    edits = [
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "transformer_task="),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "not 'median'"),
        ("1_Pooling/config.json", None, "has no 1_Pooling/config.json"),
        ("1_Pooling/config.json", "{", "is not valid JSON"),
        ("2_Dense/config.json", {"activation_function": "mine.Swish"}, "mine.Swish is not"),
        ("2_Dense/config.json", {"use_residual": True}, "use_residual=True"),
        ("2_Dense/model.safetensors", None, "has no 2_Dense/model.safetensors"),
        ("2_Dense/model.safetensors", "cut", "2_Dense of the model .* could not be loaded"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "a SparseEncoder"),
        ("config_sentence_transformers.json", {"prompts": {"document": "<s>"}}, "special token"),
        ("modules.json", json.dumps([*modules, {"type": "mine.Dense"}]), "Dense, mine.Dense"),
        ("modules.json", json.dumps([modules[0], modules[1] | {"path": ".."}]), "no subfolder"),
    ]
    for number, (file_name, content, message) in enumerate(edits):
        directory = shutil.copytree(original, tmp_path / str(number))
        if content is None:
            (directory / file_name).unlink()
        elif isinstance(content, str):
            (directory / file_name).write_text(content)
        else:
            update_json(directory / file_name, **content)
        with pytest.raises(InputError, match=message):
            embed_sentences(resolve_model(str(directory)), "stored", ["Alien"])
