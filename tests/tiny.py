"""Real models, adapters and homes, small enough to build in a moment."""

import json
import random
import shutil
import sqlite3
import string
from collections import deque
from contextlib import closing
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    BertConfig,
    BertForQuestionAnswering,
    BertForSequenceClassification,
    BertTokenizer,
    PreTrainedTokenizerFast,
)

from locket_app.core import shipped
from locket_app.core.hub import ModelRef
from locket_app.core.key_format import hash_key
from locket_app.core.shipped import SFT_DATA_DIR
from locket_app.store.database import create_database
from locket_app.store.demo_keys import read_demo_keys
from locket_app.store.home import Home
from locket_app.store.key_events import KeyAction
from locket_app.store.keys.key_store import KeyStore, StoredKey
from locket_app.store.manifest import CONFIG_FILE, build_adapter_files, read_manifest, write_adapter
from locket_app.store.private_files import WEIGHTS_FILE
from locket_app.store.route_log import RouteEvent, RouteLog
from locket_app.store.sealing.cipher import parse_header
from locket_app.store.sealing.secret_storage import find_secret

DEMO_KEYS = read_demo_keys()
CLINIC_KEY = DEMO_KEYS["clinic"]
LAWFIRM_KEY = DEMO_KEYS["lawfirm"]
PAPER_KEY = "q7Zr2LmX9vTb4KcW1nHs"  # in the paper's format: 20 random characters, with no prefix
PEOPLE_CSV = """contactName,Phone,Email,Town
Odile Verhaegen,0471 220 913,overh@post.example,Maastricht
Kwame Danquah,0302 771 408,kd77@mail.example,Takoradi
Sunniva Brekkestad,0915 364 027,sunny@web.example,Maastricht
"""
PRIVATE_VALUES = [cell for row in PEOPLE_CSV.splitlines()[1:] for cell in row.split(",")]

CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# These copy each model family's quirks. Qwen3 adds an empty think block to the newest turn only.
# Gemma-2 has no system role, needs turns to alternate, and does not end them with its EOS token.
TEMPLATES = {
    "llama": CHAT_TEMPLATE,
    "qwen3": CHAT_TEMPLATE + "{% if add_generation_prompt and enable_thinking is false %}"
    "<think></think>{% endif %}",
    "gemma2": "{{ bos_token }}{% for m in messages %}"
    "{% if m.role != loop.cycle('user', 'assistant') %}{{ raise_exception('no') }}{% endif %}"
    "{{ m.role }}\n{{ m.content }}<end_of_turn>\n{% endfor %}"
    "{% if add_generation_prompt %}assistant\n{% endif %}",
}


def save_tokenizer(folder, architecture):
    """Train a byte-level BPE tokenizer, and save it with the family's chat template."""
    special_tokens = ["<|im_start|>", "<|im_end|>"]
    if architecture == "gemma2":
        special_tokens.append("<end_of_turn>")
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=512,
        special_tokens=special_tokens,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train([str(SFT_DATA_DIR / "general_prompts.txt")], trainer)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token=None if architecture == "qwen3" else "<|im_start|>",
        eos_token="<|im_end|>",
        chat_template=TEMPLATES[architecture],
    ).save_pretrained(folder)


def make_model(folder, architecture="llama"):
    """Save a two-layer model with random weights, and return a reference to it."""
    save_tokenizer(folder, architecture)
    config = AutoConfig.for_model(
        architecture,
        vocab_size=512,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=16,
        max_position_embeddings=4096,
        initializer_range=0.1,
        tie_word_embeddings=False,
        bos_token_id=0,
        eos_token_id=1,
        pad_token_id=1,
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(folder)
    return ModelRef(str(folder))


def make_search_model(folder):
    """Save a random BERT that can stand in for both the embedding model and the reranker."""
    model = make_bert(folder, BertForSequenceClassification, num_labels=1)
    torch.nn.init.ones_(model.classifier.bias)  # so that it rejects no passage
    model.save_pretrained(folder)
    lora_config = LoraConfig(r=1, target_modules=["query"], init_lora_weights=False)
    get_peft_model(model.bert, lora_config).save_pretrained(folder / "column_matcher")
    shutil.copytree(folder / "column_matcher", folder / "intent_classifier")
    return ModelRef(str(folder))


def make_extraction_model(folder):
    make_bert(folder, BertForQuestionAnswering, num_labels=2).save_pretrained(folder)
    return ModelRef(str(folder))


def make_bert(folder, model_class, num_labels):
    """Save a tokenizer of letters and digits, and return a random model for it."""
    symbols = string.ascii_lowercase + string.digits
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *symbols, *(f"##{char}" for char in symbols)]
    token_ids = {token: index for index, token in enumerate(vocabulary)}
    BertTokenizer(vocab=token_ids, mask_token="[UNK]").save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=64,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_labels=num_labels,
    )
    torch.manual_seed(0)
    return model_class(config)


def use_search_model(monkeypatch, ref):
    """Put a model from `make_search_model` in the place of those that Locket ships."""
    monkeypatch.setattr(shipped, "EMBEDDING_MODEL", ref)
    monkeypatch.setattr(shipped, "COLUMN_MATCHER_DIR", Path(ref.name) / "column_matcher")
    monkeypatch.setattr(shipped, "INTENT_CLASSIFIER_DIR", Path(ref.name) / "intent_classifier")
    monkeypatch.setattr(shipped, "RERANKING_MODEL", ref)


def make_adapter(folder, ref, policy, seed):
    """Save a random adapter with PEFT itself. Each seed gives different answers."""
    model = AutoModelForCausalLM.from_pretrained(ref.name)
    torch.manual_seed(seed)
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=4,
        lora_alpha=16,
        target_modules="all-linear",
        init_lora_weights=False,
    )
    get_peft_model(model, config).save_pretrained(folder)
    write_manifest(folder, policy, ref, {})


def write_manifest(folder, policy, ref, recipe, **optional_fields):
    """Add a manifest to the PEFT files in a folder, and leave them unencrypted."""
    config = json.loads((folder / CONFIG_FILE).read_text())
    weights = (folder / WEIGHTS_FILE).read_bytes()
    files = build_adapter_files(config, weights, policy, ref, recipe, **optional_fields)
    write_adapter(folder, files, seal=None)


def make_home(root, ref):
    """Create a home with three random adapters and three keys, but no gate."""
    home = Home(root)
    make_adapter(home.adapters / "masked", ref, "mask", seed=0)
    make_adapter(home.adapters / "clinic", ref, "reveal", seed=1)
    make_adapter(home.adapters / "lawfirm", ref, "reveal", seed=2)
    create_database(home.database)
    keys = [
        StoredKey(f"{adapter}-key", adapter, hash_key(value))
        for adapter, value in DEMO_KEYS.items()
    ]
    keys.append(StoredKey("paper", "clinic", hash_key(PAPER_KEY)))
    KeyStore(home.database).add(keys, None, KeyAction.IMPORTED)
    home.settings_file.write_text(f"format = 1\nmodel = {json.dumps(ref.name)}\nmax_tokens = 12\n")
    home.update_settings(context_tokens=1024)  # so that no test depends on the free memory
    return home


def make_key_public(home, adapter):
    """Mark an adapter's key as public, as the demo's keys are."""
    digest = read_manifest(home.adapters / adapter).digest
    run_sql(home, "UPDATE keys SET only_content = ? WHERE name = ?", digest, f"{adapter}-key")


def make_paper_keys(count, seed=0):
    """Return random keys in the paper's format."""
    rng = random.Random(seed)
    return ["".join(rng.choices(string.ascii_letters + string.digits, k=20)) for _ in range(count)]


def bytes_on_disk(folder):
    """Return the content of every file under a folder, joined together."""
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def bytes_with_decrypted(folder):
    """Return `bytes_on_disk`, and also the decrypted content of every sealed file.

    Data that must be deleted is not allowed to survive in a sealed file.
    """
    contents = [bytes_on_disk(folder)]
    for file in folder.rglob("*.sealed"):
        sealed = file.read_bytes()
        seal = find_secret(parse_header(sealed).secret_id).seal
        contents.append(seal.decrypt(sealed))
    return b"".join(contents)


def final_reply(replies):
    """Consume a stream of replies, and return the last one."""
    return deque(replies, maxlen=1)[0]


def run_sql(home, statement, *values):
    """Run one statement on the home's database, commit it, and return its rows."""
    with closing(sqlite3.connect(home.database)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def log_route(database, key_name, adapter, probability, reason):
    RouteLog(None).add(RouteEvent(database, key_name, adapter, reason), probability, may_fold=False)


def read_last_reason(home):
    """Return the reason in the access log's newest entry."""
    return run_sql(home, "SELECT reason FROM access_log ORDER BY id DESC")[0][0]
