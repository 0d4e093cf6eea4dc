"""Uses an action tab without a browser: it keeps the parts' HTML, and submits their forms."""

import base64
import json
import re
from html.parser import HTMLParser

from gradio_client.utils import apply_diff

from tests.web.http_helpers import call_handler


class _Forms(HTMLParser):
    """The text of some HTML, and each button with the fields that `parts.js` would send."""

    def __init__(self, html):
        super().__init__()
        self.texts = []
        self.buttons = []  # pairs of a button's data attributes and its form's fields
        self.boxes = {}  # each checkbox's name, by its value
        self.replaces = ""  # what the upload box sends with its files
        self._fields = {}
        self._select = None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name = attributes.get("name")
        if tag == "form":
            self._fields = {}
        elif tag == "button":
            data = {key.removeprefix("data-"): value for key, value in attributes.items()}
            self.buttons.append((data, self._fields))
        elif tag == "textarea":
            self._fields[name] = ""
        elif tag == "select":
            self._select = name
        elif tag == "option" and ("selected" in attributes or self._select not in self._fields):
            self._fields[self._select] = attributes["value"]
        elif "data-replaces" in attributes:
            self.replaces = attributes["data-replaces"]
        elif tag == "input" and name:
            if attributes["type"] == "checkbox":
                self.boxes[attributes["value"]] = name
            if attributes["type"] not in ("checkbox", "radio") or "checked" in attributes:
                self._fields[name] = attributes.get("value", "")

    def handle_data(self, text):
        self.texts.append(text)

    @property
    def text(self):
        return " ".join(" ".join(self.texts).split())


class FormClient:
    """One browser tab's Your data tab. Two of them can share an HTTP client, and so its cookies."""

    def __init__(self, client):
        self._client = client
        self._parts = {}
        self.reload()

    @property
    def html(self):
        return "".join(self._parts.values())

    @property
    def text(self):
        return _Forms(self.html).text

    def reload(self):
        self._apply(call_handler(self._client, "show_data"))

    def send(self, action, **fields):
        event = {"action": action, "scope": "deployment", "fields": fields}
        self._apply(call_handler(self._client, "data_action", event=event))

    def upload(self, text):
        files = [{"name": "shop.csv", "content": base64.b64encode(text.encode()).decode()}]
        self.send("upload", files=files, replaces=_Forms(self.html).replaces)

    def list_buttons(self, action):
        """Return what each of an action's buttons would send."""
        buttons = _Forms(self.html).buttons
        return [fields | data for data, fields in buttons if data.get("action") == action]

    def press(self, action, row=None, *, tick=(), confirms=True, **changes):
        """Press a button, in the `row` of that name if there are several, after changing its form.

        If it opens a dialog, make the same changes there, and confirm it.
        """
        (fields,) = [sent for sent in self.list_buttons(action) if row in (None, sent.get("name"))]
        boxes = _Forms(self.html).boxes
        self.send(**fields | {boxes[value]: value for value in tick} | changes)
        if confirms and (dialog := self.take_dialog()):
            self.send(**dialog[1] | changes)

    def ask(self, action, row=None):
        """Press a button that opens a dialog. Return the dialog's text, and what it would send."""
        self.press(action, row, confirms=False)
        return self.take_dialog()

    def confirm_seen(self):
        """Do what `parts.js` does once a new key or a task's outcome is on the screen."""
        self.send("seen", **self.unseen)

    def estimate(self, **changes):
        """Do what `parts.js` does when a setting is changed."""
        (form,) = self.list_buttons("start")
        self.send(**form | changes | {"action": "estimate"})

    @property
    def unseen(self):
        marker = re.search(r"data-unseen([^>]*)>", self.html)[1]
        return dict(re.findall(r'data-(\w+)="([^"]*)"', marker))

    def take_dialog(self):
        """Close the open dialog, if there is one. Return its text, and what it would send."""
        for index, html in self._parts.items():
            if html.startswith("<dialog"):
                self._parts[index] = ""
                dialog = _Forms(html)
                (data, fields), _never_mind = dialog.buttons
                return dialog.text, fields | data
        return None

    def _apply(self, stream):
        """Draw each output in turn. Gradio sends the first and last whole, and others as diffs."""
        lines = (line.removeprefix("data:") for line in stream.split("\n") if line[:5] == "data:")
        values = None
        for sent in map(json.loads, lines):
            if sent["msg"] not in ("process_generating", "process_completed"):
                continue
            data = sent["output"]["data"]
            is_diff = values is not None and sent["msg"] == "process_generating"
            values = list(map(apply_diff, values, data)) if is_diff else data
            for index, value in enumerate(values):
                if isinstance(value, str):
                    self._parts[index] = value
