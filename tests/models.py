"""Small models with random weights, and a reference implementation of the likelihood."""

from functools import cache

from samples import FILMS

CONTEXT_LENGTH = 128
_SIZE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_MLP_AND_CONTEXT = {"intermediate_size": 64, "max_position_embeddings": CONTEXT_LENGTH}
_CONFIGS = {
    "gpt2": {"max_position_embeddings": CONTEXT_LENGTH},
    "llama": {**_MLP_AND_CONTEXT, "num_key_value_heads": 2},
    "gemma2": {
        **_MLP_AND_CONTEXT,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "final_logit_softcapping": 2.0,
    },
    "gemma3n_text": {
        **_MLP_AND_CONTEXT,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "vocab_size_per_layer_input": 420,
        "hidden_size_per_layer_input": 8,
        "num_kv_shared_layers": 0,
        "laurel_rank": 4,
        "layer_types": ["sliding_attention", "full_attention"],
    },
    "phi": _MLP_AND_CONTEXT,
    "bloom": {},  # takes its positions from the order of the keys
    "bert": _MLP_AND_CONTEXT,
}


def _train_tokenizer(sentencepiece):
    """Byte-level like GPT-2's, or like Llama 2's: with a start token and a leading space."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    if sentencepiece:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 0)])
        alphabet = [*map(chr, range(33, 127)), "\n", "é"]
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=420, special_tokens=["<s>"], initial_alphabet=alphabet, show_progress=False
    )
    titles = [title.split(" (")[0].replace(",", "") for title in FILMS["title"]]
    tokenizer.train_from_iterator([f"Movies like The {title}" for title in titles], trainer)
    special = {"bos_token": "<s>", "eos_token": "<s>", "pad_token": "<s>"}
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


def save_tiny_model(root, architecture, seed=0):
    """Return the directory under `root` of a model of `architecture`, created from `seed`."""
    import torch
    import transformers

    directory = root / architecture
    if not directory.exists():
        tokenizer = _train_tokenizer(sentencepiece=architecture == "llama")
        config = transformers.AutoConfig.for_model(
            architecture,
            vocab_size=len(tokenizer),
            bos_token_id=0,
            eos_token_id=0,
            initializer_range=0.3,
            **_SIZE,
            **_CONFIGS[architecture],
        )
        torch.manual_seed(seed)
        task = "PreTraining" if architecture == "bert" else "CausalLM"
        getattr(transformers, f"AutoModelFor{task}").from_config(config).save_pretrained(directory)
        tokenizer.save_pretrained(directory)
    return directory


@cache
def load_reference_model(name):
    """Return the tokenizer and the unmodified float32 network of the model `name`."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    return AutoTokenizer.from_pretrained(name), network


def compute_reference_likelihoods(name, context, continuations, start_token=True):
    """Return the log-likelihood of each of `continuations` after `context`, with no trie."""
    import torch

    tokenizer, network = load_reference_model(name)

    def encode(text):
        return tokenizer(text, add_special_tokens=False, split_special_tokens=True)["input_ids"]

    prefix = [tokenizer.bos_token_id] * start_token + encode(context)
    texts, scores = [prefix + encode(continuation) for continuation in continuations], {}
    # Texts of one length are rows of one batch, with no padding and nothing shared.
    for length in set(map(len, texts)):
        rows = [n for n, text in enumerate(texts) if len(text) == length]
        ids = torch.tensor([texts[n] for n in rows])
        with torch.no_grad():
            log_probs = network(ids).logits[:, len(prefix) - 1 : -1].log_softmax(-1)
        sums = log_probs.gather(2, ids[:, len(prefix) :, None]).sum((1, 2))
        scores.update(zip(rows, sums.tolist(), strict=True))
    return [scores[n] for n in range(len(texts))]
