"""The fastest way to score titles with transformers alone, without a trie."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


class TransformersBaseline:
    """The causal language model `name` in `dtype`, on the GPU if there is one."""

    def __init__(self, name: str, dtype: torch.dtype = torch.float32) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.network = AutoModelForCausalLM.from_pretrained(name, dtype=dtype).to(self.device)

    def encode(self, texts: list[str]) -> list[list[int]]:
        """Return the token ids of `texts`, with no special tokens."""
        return self.tokenizer(texts, add_special_tokens=False)["input_ids"]

    def pad_rows(self, rows: list[list[int]]) -> torch.Tensor:
        """Return `rows` of token ids as one tensor, padded on the right."""
        width = max(map(len, rows))
        return torch.tensor([row + [0] * (width - len(row)) for row in rows], device=self.device)

    @torch.inference_mode()
    def score_titles(
        self, context: str, titles: list[list[int]], batch_size: int, reuse_cache: bool
    ) -> list[float]:
        """Return each title's log-probability, in batches of titles of similar length.

        No logits are computed for the prompt, and no title's last token is run.

        Args:
            context: The prompt.
            titles: Each title's token ids.
            batch_size: The number of titles per forward pass.
            reuse_cache: Whether to reuse the prompt's keys and values, or run it with each title.
        """
        prompt = torch.tensor([[self.tokenizer.bos_token_id, *self.encode([context])[0]]])
        prompt = prompt.to(self.device)
        prompt_output = self.network(prompt, use_cache=True, logits_to_keep=1)
        first_log_probs = prompt_output.logits[0, -1].log_softmax(-1)
        cache = prompt_output.cache
        prompt_cache = [(layer.keys, layer.values) for layer in cache.layers]
        order = sorted(range(len(titles)), key=lambda title: len(titles[title]))
        scores = torch.empty(len(titles), device=self.device)
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            ids = self.pad_rows([titles[row] for row in rows])
            if reuse_cache:
                for layer, tensors in zip(cache.layers, prompt_cache, strict=True):
                    layer.keys, layer.values = (x.expand(len(rows), -1, -1, -1) for x in tensors)
                logits = self.network(ids[:, :-1], cache=cache, use_cache=True).logits
            else:
                input_ids = torch.cat([prompt.expand(len(rows), -1), ids[:, :-1]], dim=1)
                logit_count = ids.shape[1] - 1
                logits = self.network(input_ids, use_cache=False, logits_to_keep=logit_count).logits
            values = logits.log_softmax(-1).gather(2, ids[:, 1:, None])[:, :, 0]
            lengths = torch.tensor([len(titles[row]) for row in rows], device=self.device)
            is_token = torch.arange(1, ids.shape[1], device=self.device) < lengths[:, None]
            scores[rows] = first_log_probs[ids[:, 0]] + (values * is_token).sum(dim=1)
        return scores.tolist()
