"""Ways to damage the bytes of a safetensors file."""

import re


def replace_middle(content, replacement):
    middle = len(content) // 2
    return content[:middle] + replacement + content[middle + len(replacement) :]


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[:-100],
    "zeroed": lambda content: replace_middle(content, bytes(4096)),
    "not a number": lambda content: replace_middle(content, b"\xff" * 4096),
    "one bit": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
    "header": lambda content: bytes(100) + content[100:],
    "type": lambda content: content.replace(b'"dtype":"F', b'"dtype":"I', 1),
    "name": lambda content: re.sub(rb'.(?=":{"dtype")', b"!", content, count=1),
}
