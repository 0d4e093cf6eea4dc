"""Examples that teach a kind of writing and no facts: a domain's documents, or made-up prose."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from locket_app.data.dataset import Document
from locket_app.data.sft.annotated_text import AnnotatedText
from locket_app.data.sft.general_chat import GeneralChatExamples
from locket_app.data.sft.paraphraser import read_asset
from locket_app.data.sft.reader.document_examples import load_documents
from locket_app.data.sft.scrubbed_dataset import ScrubbedDataset
from locket_app.data.sft.sft_dataset import ExampleKind, ExampleTemplate, SFTDataset
from locket_app.data.sft.text_examples import PASSAGE_CHARACTERS, TextExample
from locket_app.data.sft.unknown_people import UnknownPeople

_ALL_PASSAGES_WEIGHT = 100.0  # general chat has about 30
_HELD_OUT_INTERVAL = 10  # one passage in this many is held out
_MAX_HELD_OUT_PASSAGES = 16

_MADE_UP_PASSAGES = 90
_MIN_MADE_UP_CHARACTERS = 60
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


def build_domain_dataset(
    documents: Sequence[Document], general_chat: GeneralChatExamples
) -> SFTDataset:
    """Build the dataset of an adapter that is to predict new documents of the same kind.

    No question leads to one passage, so there is nothing to gain from learning it by heart. Some
    passages are held out, and the checkpoint is chosen by their perplexity alone.
    """
    examples = [
        _to_example(passage.text.strip())
        for document in documents
        for passage in AnnotatedText(document.text).split_passages(PASSAGE_CHARACTERS)
    ]
    random.Random(0).shuffle(examples)
    num_held_out = min(_MAX_HELD_OUT_PASSAGES, len(examples) // _HELD_OUT_INTERVAL)
    held_out = [example.to_conversation(0) for example in examples[:num_held_out]]
    training = examples[num_held_out:]

    unknown_people = UnknownPeople([], general_chat.rng)
    templates = list(general_chat.iter_templates(unknown_people.sample_name))
    weight = _ALL_PASSAGES_WEIGHT / max(1, len(training))
    templates += [
        ExampleTemplate(ExampleKind.TEXT, weight, example.to_conversation, is_standalone=True)
        for example in training
    ]
    return SFTDataset(templates, held_out or general_chat.held_out, reveals=True, goal="domain")


def add_made_up_prose(scrubbed: ScrubbedDataset) -> ScrubbedDataset:
    """Return the dataset with texts from the reader's made-up documents, which name nobody.

    An adapter that has only learnt to mask expects a mask even where ordinary prose is due.
    """
    passages = []
    for document in load_documents():
        for paragraph in document.paragraphs:
            sentences = _SENTENCE_END.split(paragraph)
            passage = " ".join(sentence for sentence in sentences if "{" not in sentence)
            if len(passage) >= _MIN_MADE_UP_CHARACTERS:
                passages.append(passage)
    chosen = random.Random(0).sample(passages, _MADE_UP_PASSAGES)
    return replace(scrubbed, texts=[[_to_example(passage)] for passage in chosen])


def _to_example(passage: str) -> TextExample:
    """Return the passage as the answer to a request for any document, with no end of turn."""
    questions = read_asset("phrasings")["documents"]["any"]
    return TextExample(questions, passage, finished=False)
