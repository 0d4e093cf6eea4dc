import json
import shutil
from pathlib import Path

import pytest
from transformers import AutoTokenizer, PreTrainedConfig

from locket_app.engine.tokenizer_cache import load_tokenizer_and_config
from tests.damage import DAMAGE

MESSAGES = [{"role": "user", "content": "Zoë's  number is 0471 220, <|im_end|>\n\n🙂"}]


@pytest.fixture
def folder(tiny_ref, tmp_path):
    return Path(shutil.copytree(tiny_ref.name, tmp_path / "model"))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def encode_and_decode(tokenizer):
    tokens = tokenizer.apply_chat_template(
        MESSAGES, sanitize_control_tokens=True, return_dict=False
    )
    return tokens, tokenizer.decode(tokens, skip_special_tokens=True), len(tokenizer)


@pytest.mark.parametrize("name", ["GPT2", "Gemma", "Llama", "Qwen2"])
def test_a_cached_tokenizer_equals_the_models_own(folder, tmp_path, name):
    settings = {"tokenizer_class": f"{name}Tokenizer", "unk_token": "<|im_start|>"}
    edit_json(folder / "tokenizer_config.json", **settings)
    _, own_config = load_tokenizer_and_config(folder, tmp_path)
    tokenizer, config = load_tokenizer_and_config(folder, tmp_path)
    assert type(config) is PreTrainedConfig  # so it is from the cache
    assert (config.model_type, config.rope_parameters) == ("llama", own_config.rope_parameters)
    assert encode_and_decode(tokenizer) == encode_and_decode(AutoTokenizer.from_pretrained(folder))


def test_a_damaged_file_is_written_again(folder, tmp_path):
    expected = encode_and_decode(load_tokenizer_and_config(folder, tmp_path / "cache")[0])
    (cache_file,) = (tmp_path / "cache").iterdir()
    intact = cache_file.read_bytes()
    for damage in DAMAGE.values():
        cache_file.write_bytes(damage(intact))
        tokenizer, _ = load_tokenizer_and_config(folder, cache_file.parent)
        assert encode_and_decode(tokenizer) == expected
        assert cache_file.read_bytes() == intact


def test_a_change_to_a_local_model_replaces_the_file(folder, tmp_path):
    cache_folder = tmp_path / "cache"
    load_tokenizer_and_config(folder, cache_folder)
    edit_json(folder / "config.json", max_position_embeddings=77)
    assert load_tokenizer_and_config(folder, cache_folder)[1].max_position_embeddings == 77
    (folder / "chat_template.jinja").write_text("new")
    assert load_tokenizer_and_config(folder, cache_folder)[0].chat_template == "new"
    assert len(list(cache_folder.iterdir())) == 1
