"""Uses the Gate tab without a browser."""

import base64
import re

from tests.web.form_client import FormClient
from tests.web.http_helpers import call_handler, gate_action


class GateClient(FormClient):
    """One browser tab's Gate tab. Two of them can share an HTTP client, and so its cookies."""

    def reload(self):
        self._parts = {}
        self._apply(call_handler(self._client, "show_gate"))

    def send(self, action, **fields):
        scope = re.search(r'data-scope="(\w+)"', self.html)[1]
        self._apply(gate_action(self._client, scope, action, **fields))

    def upload(self, text):
        self.send("upload", file_name="keys.csv", content=base64.b64encode(text.encode()).decode())

    def issue(self, name, adapter="clinic"):
        """Issue a key, and return it."""
        self.press("issue", name=name, adapter=adapter)
        return self.new_keys[0]

    def rotate(self, name, overlap="0"):
        """Rotate a key, and return the new one."""
        self.press("rotate", name, overlap=overlap)
        return self.new_keys[0]

    @property
    def new_keys(self):
        return re.findall(r"<code>(lkt_\w+)</code>", self.html)
