"""A user's message, with the names in it and its intent."""

from functools import cached_property

from locket_app.store.records.intent import SEARCH_INTENTS, Intent, IntentClassifier
from locket_app.store.records.name_index import NameIndex
from locket_app.store.records.question import SEARCH_WORDS, parse_question


class Turn:
    def __init__(self, text: str, names: NameIndex, classifier: IntentClassifier) -> None:
        self.question = parse_question(text)
        self.mentions = names.find(self.question)
        self.full_names = [
            mention.span for mention in self.mentions if mention.records and len(mention.span) > 1
        ]
        self._classifier = classifier

    @cached_property
    def intent(self) -> Intent | None:
        """It takes a forward pass, so it is asked for last. None means that it is unclear."""
        return self._classifier.classify(self.question, self.full_names)

    @property
    def is_search(self) -> bool:
        """Whether it asks who has a value, or how many do."""
        if self.intent is None:
            return self.question.has_any(SEARCH_WORDS)
        return self.intent in SEARCH_INTENTS
