"""Hugging Face models that classify, score or generate text."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from rsweep.catalog.metrics import Task
from rsweep.errors import ModelError, SpecError, import_extra, some, suggest

_PADDINGS = ("longest", "max_length", "left")
_NEW_TOKENS = 64
_NO_LIMIT = 1_000_000  # a tokenizer without a limit states a huge one
_GROUP_TOKENS = 256


class TextModel(torch.nn.Module):
    """A network with its tokenizer: texts in, logits or generated texts out."""

    def __init__(self, network: Any, tokenizer: Any, task: Task, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.network, self.tokenizer, self.task = network, tokenizer, task
        self.options = dict(settings)
        self.chat = bool(self.options.pop("chat", False))
        self.limit = _token_limit(network, tokenizer, self.options.pop("max_input_tokens", None))
        self.causal = task == "generation" and not network.config.is_encoder_decoder
        self.class_names = _class_names(network.config) if task == "classification" else None
        self.identity = _identity(network, tokenizer, settings)
        self._check(self.options)
        if self.chat and not tokenizer.chat_template:
            raise ModelError("model.args.chat: this model's tokenizer has no chat template.")
        if self.causal:
            tokenizer.truncation_side = "left"  # the model continues from the end, so the end must stay
        self.eval()

    def forward(self, texts: list[str] | Mapping[str, list[str]], **options: Any) -> torch.Tensor | list[str]:
        """One row for each text. Two named inputs are a pair, such as a premise and a hypothesis."""
        options = self.options | options
        self._check(options)
        padding = options.pop("padding", None)
        parts = list(texts.values()) if isinstance(texts, Mapping) else [texts]
        if len(parts) > (1 if self.task == "generation" else 2) or not all(
            isinstance(p, list) for p in parts
        ):
            raise ModelError("this model takes one text column, or two as a pair if it is a classifier.")
        if self.task == "generation":
            return self._generate(parts[0], padding, options)
        return self._score(
            self.tokenizer(*parts, truncation=bool(self.limit), max_length=self.limit), padding
        )

    def _check(self, options: Mapping[str, Any]) -> None:
        known = ["padding"]
        if self.task == "generation":
            known += ["seed", *self.network.generation_config.to_dict()]
        for name in options:
            if name not in known:
                raise SpecError(f'this {self.task} model has no setting "{name}".{suggest(name, known)}')
        if options.get("padding", "longest") not in _PADDINGS:
            raise SpecError(
                f'no padding "{options["padding"]}".{suggest(str(options["padding"]), _PADDINGS)}'
            )
        if options.get("num_return_sequences", 1) != 1:
            raise SpecError("num_return_sequences must be 1: each sample has one prediction.")

    def _score(self, tokens: Mapping[str, list[Any]], padding: str | None) -> torch.Tensor:
        lengths = [len(ids) for ids in tokens["input_ids"]]
        # A CPU pays in full for padding, so unless padding is under test, texts of like length go together.
        apart = padding is None and self.network.device.type == "cpu"
        groups = list(_by_length(lengths)) if apart else [list(range(len(lengths)))]
        logits = []
        for rows in groups:
            group = {name: [values[row] for row in rows] for name, values in tokens.items()}
            logits.append(self.network(**self._padded(group, padding, self.limit)).logits)
        order = torch.tensor([row for rows in groups for row in rows]).argsort()
        scores = torch.cat(logits)[order]
        return scores[:, 0] if self.task == "regression" else scores

    def _generate(self, texts: list[str], padding: str | None, options: dict[str, Any]) -> list[str]:
        seed = options.pop("seed", None)
        temperature = options.pop("temperature", None)
        sampled = options.pop("do_sample", seed is not None or temperature is not None) and temperature != 0
        options = {"max_new_tokens": _NEW_TOKENS, "num_beams": 1, **options, "do_sample": bool(sampled)}
        options["num_beams"] = int(options["num_beams"])
        options["max_new_tokens"] = int(options["max_new_tokens"])
        if not sampled:
            return self._decode(texts, padding, options)
        if temperature is not None:
            options["temperature"] = float(temperature)
        # generate() draws for a whole batch from one generator, so each text goes alone, with its own seed.
        device = self.network.device
        answers = []
        for text in texts:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                torch.manual_seed(int(_digest(f"{int(seed or 0)} {text}")[:15], 16))
                answers += self._decode([text], padding, options)
        return answers

    def _decode(self, texts: list[str], padding: str | None, options: Mapping[str, Any]) -> list[str]:
        limit = self.limit - options["max_new_tokens"] if self.causal and self.limit else self.limit
        if limit is not None and limit < 1:
            raise SpecError(f"max_new_tokens leaves no room for the prompt in {self.limit} tokens.")
        if self.chat:
            turns = [[{"role": "user", "content": text}] for text in texts]
            texts = self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        tokens = self.tokenizer(
            texts, truncation=bool(limit), max_length=limit, add_special_tokens=not self.chat
        )
        if not all(tokens["input_ids"]):
            raise ValueError("an empty prompt gives this model no token to continue from")
        batch = self._padded(tokens, padding, limit)
        output = self.network.generate(
            input_ids=batch["input_ids"],
            attention_mask=batch["attention_mask"],
            **{"pad_token_id": self.tokenizer.pad_token_id, **options},
        )
        new = output[:, batch["input_ids"].shape[1] :] if self.causal else output
        return [text.strip() for text in self.tokenizer.batch_decode(new, skip_special_tokens=True)]

    def _padded(self, tokens: Mapping[str, Any], padding: str | None, limit: int | None) -> Any:
        if padding == "max_length" and limit is None:
            raise SpecError("padding to max_length needs a limit. Give model.args.max_input_tokens.")
        return self.tokenizer.pad(
            dict(tokens),
            padding="max_length" if padding == "max_length" else "longest",
            max_length=limit if padding == "max_length" else None,
            padding_side="left" if padding == "left" or self.causal else "right",
            return_tensors="pt",
        ).to(self.network.device)


def load(name: str, args: Mapping[str, Any]) -> TextModel:
    """A model from the Hub or a folder. `args`: revision, chat, max_input_tokens and default options."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # Else a model without safetensors weights makes transformers ask the Hub to convert them.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    transformers = import_extra("transformers", "text", f"The model hf:{name}")
    transformers.utils.logging.disable_progress_bar()
    settings = dict(args)
    origin = {"revision": settings.pop("revision", None), "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(name, **origin)
        head, task = _head(name, config)
        network, loading = getattr(transformers, head).from_pretrained(
            name, output_loading_info=True, dtype=torch.float32, **origin
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **origin)
    except (OSError, ValueError) as error:
        raise ModelError(f"hf:{name} cannot be loaded: {error}") from error
    if loading["missing_keys"]:
        raise ModelError(f"hf:{name} lacks weights, which would be random: {some(loading['missing_keys'])}.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ModelError(f"hf:{name} has no tokenizer files. Save the tokenizer beside the model.")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    if getattr(network.config, "pad_token_id", None) is None:
        network.config.pad_token_id = tokenizer.pad_token_id
    return TextModel(network, tokenizer, task, settings)


def _head(name: str, config: Any) -> tuple[str, Task]:
    architecture = (config.architectures or ["model of no stated kind"])[0]
    if architecture.endswith("ForSequenceClassification"):
        if config.problem_type == "multi_label_classification" or (
            config.problem_type == "regression" and config.num_labels > 1
        ):
            raise ModelError(f"hf:{name} has several targets. Return one of them from a file.py:factory.")
        return (
            "AutoModelForSequenceClassification",
            "regression" if config.num_labels == 1 else "classification",
        )
    if config.is_encoder_decoder and architecture.endswith(
        ("ForConditionalGeneration", "MTModel", "HeadModel")
    ):
        return "AutoModelForSeq2SeqLM", "generation"
    if architecture.endswith(("ForCausalLM", "LMHeadModel")):
        return "AutoModelForCausalLM", "generation"
    raise ModelError(
        f"hf:{name} is a {architecture}, which neither classifies nor generates text. Use a fine-tuned "
        "checkpoint, or wrap this one in a file.py:factory."
    )


def _token_limit(network: Any, tokenizer: Any, wanted: int | None) -> int | None:
    positions = getattr(network.config, "max_position_embeddings", None)
    # RoBERTa and its kin count positions from after the padding token's.
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    if positions and getattr(table, "padding_idx", None) is not None:
        positions -= getattr(table, "padding_idx", 0) + 1
    limits = [int(limit) for limit in (wanted, tokenizer.model_max_length, positions) if limit]
    return min((limit for limit in limits if 0 < limit < _NO_LIMIT), default=None)


def _class_names(config: Any) -> tuple[str, ...] | None:
    names = tuple(str(config.id2label[index]) for index in range(config.num_labels))
    return None if names[0] == "LABEL_0" else names


def _identity(network: Any, tokenizer: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """All that decides the outputs besides the weights, without the path that the model came from."""

    def plain(config: Any) -> dict[str, Any]:
        values = json.loads(config.to_json_string(use_diff=False))
        return {key: value for key, value in values.items() if not key.startswith("_")}

    backend = getattr(tokenizer, "backend_tokenizer", None)
    rules = backend.to_str() if backend else json.dumps(sorted(tokenizer.get_vocab().items()))
    extras = (
        tokenizer.model_max_length,
        tokenizer.truncation_side,
        tokenizer.pad_token,
        tokenizer.chat_template,
    )
    return {
        "config": plain(network.config),
        "generation": plain(network.generation_config) if network.can_generate() else None,
        "tokenizer": _digest(f"{type(tokenizer).__name__} {extras} {rules}"),
        "settings": json.loads(json.dumps(dict(settings), default=str)),
    }


def _by_length(lengths: list[int]) -> Iterator[list[int]]:
    """Row numbers in groups of like length, each with enough tokens to keep the processor busy."""
    group: list[int] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if group and len(group) * lengths[row] >= _GROUP_TOKENS and lengths[row] > 1.2 * lengths[group[0]]:
            yield group
            group = []
        group.append(row)
    yield group


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
