import json
import shutil

import pytest
import tokenizers
import torch
import transformers

from rsweep.errors import ModelError, SpecError
from rsweep.models.huggingface_text import load

WORDS = ["[PAD]", "[END]", "[UNK]", *"abcdefghijklmnopqrstuvwxyz"]
TEXTS = ["a b c d e f g", "h", "i j k"]
BERT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
BERT |= {"vocab_size": len(WORDS), "max_position_embeddings": 32, "initializer_range": 0.5}
GPT = {"vocab_size": len(WORDS), "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 32}
GPT |= {"bos_token_id": 1, "eos_token_id": 1, "initializer_range": 0.5}
T5 = {"vocab_size": len(WORDS), "d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Saves a tiny network with random weights, and a tokenizer of single letters."""

    def save(kind, pad="[PAD]", **config):
        folder = tmp_path_factory.mktemp("model")
        torch.manual_seed(0)
        network = getattr(transformers, kind)
        network(network.config_class(**config)).save_pretrained(folder)
        rules = tokenizers.Tokenizer(
            tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}, "[UNK]")
        )
        rules.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=rules, pad_token=pad, eos_token="[END]"
        )
        tokenizer.save_pretrained(folder)
        return str(folder)

    return save


@pytest.fixture(scope="module")
def classifier(saved):
    return saved("BertForSequenceClassification", **BERT, id2label={0: "no", 1: "yes"})


@pytest.fixture(scope="module", params=["causal", "seq2seq"])
def generator(saved, request):
    if request.param == "causal":
        return load(saved("GPT2LMHeadModel", pad=None, **GPT), {"max_new_tokens": 6})
    return load(saved("T5ForConditionalGeneration", **T5, decoder_start_token_id=0), {"max_new_tokens": 6})


def test_logits_equal_the_plain_librarys_whatever_the_batch(classifier):
    model = load(classifier, {})
    texts = [" ".join(WORDS[3 + n % 7 :][: 1 + n * 5 % 19]) for n in range(90)]
    plain = torch.cat([model.network(**model.tokenizer(text, return_tensors="pt")).logits for text in texts])
    assert (model.task, model.class_names) == ("classification", ("no", "yes"))
    for options in ({}, {"padding": "longest"}, {"padding": "max_length"}):
        torch.testing.assert_close(model(texts, **options), plain, atol=1e-4, rtol=0)
    assert not torch.allclose(model(texts, padding="left"), plain, atol=1e-2)


@pytest.mark.parametrize("kind", ["Bert", "Roberta"])
def test_a_long_text_is_cut_to_the_limit_and_one_output_is_regression(saved, kind):
    model = load(saved(f"{kind}ForSequenceClassification", **BERT, num_labels=1, pad_token_id=0), {})
    scores = model(["a " * 100, "a " * 200])
    assert model.task == "regression" and scores.shape == (2,) and scores[0] == scores[1]


def test_two_inputs_are_a_pair(classifier):
    model = load(classifier, {})
    plain = model.network(**model.tokenizer("a b", "c", return_tensors="pt")).logits
    torch.testing.assert_close(model({"premise": ["a b"], "hypothesis": ["c"]}), plain)


def test_identity_follows_the_tokenizer_and_settings_but_not_the_path(classifier, tmp_path):
    copy = shutil.copytree(classifier, tmp_path / "copy")
    identity = json.dumps(load(classifier, {}).identity)
    assert json.dumps(load(str(copy), {}).identity) == identity
    assert json.dumps(load(classifier, {"max_input_tokens": 4}).identity) != identity
    rules = json.loads((copy / "tokenizer.json").read_text())
    (copy / "tokenizer.json").write_text(json.dumps(rules | {"normalizer": {"type": "Lowercase"}}))
    assert json.dumps(load(str(copy), {}).identity) != identity


@pytest.mark.parametrize("options", [{}, {"num_beams": 2.0}, {"temperature": 2, "seed": 1}])
def test_a_generated_text_does_not_depend_on_its_batch(generator, options):
    assert generator(TEXTS, **options) == [generator([text], **options)[0] for text in TEXTS]


def test_decoding_is_greedy_and_leaves_out_the_prompt(generator):
    tokens = generator.tokenizer(TEXTS[0], return_tensors="pt")["input_ids"]
    plain = generator.network.generate(tokens, max_new_tokens=6, do_sample=False)[0, -6:]
    expected = generator.tokenizer.decode(plain, skip_special_tokens=True)
    assert generator(TEXTS)[0] == generator(TEXTS, temperature=0)[0] == expected
    assert len(generator(["a b " * 100])) == 1


def test_sampling_follows_the_seed_and_leaves_the_global_generator_alone(generator):
    state = torch.get_rng_state()
    assert generator(TEXTS, temperature=5, seed=1) != generator(TEXTS, temperature=5, seed=2)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_setting_that_would_change_nothing_is_refused(classifier, generator):
    with pytest.raises(SpecError, match='no setting "temperature"'):
        load(classifier, {})(TEXTS, temperature=2)
    with pytest.raises(SpecError, match='Did you mean "num_beams"'):
        generator(TEXTS, num_beam=2)


def test_a_checkpoint_whose_head_would_be_random_is_refused(saved, tmp_path):
    folder = shutil.copytree(saved("BertModel", **BERT), tmp_path / "bare")
    with pytest.raises(ModelError, match="neither classifies"):
        load(str(folder), {})
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(config | {"architectures": ["BertForSequenceClassification"]})
    )
    with pytest.raises(ModelError, match="would be random"):
        load(str(folder), {})


def test_a_folder_without_a_tokenizer_is_refused(classifier, tmp_path):
    folder = shutil.copytree(classifier, tmp_path / "copy", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(ModelError, match="tokenizer"):
        load(str(folder), {})
