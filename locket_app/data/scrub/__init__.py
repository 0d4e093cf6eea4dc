"""Finds the private values in training data and replaces them. Start with `scrubber.py`.

A value is found because the user declared it (`known_values`), by a regular expression
(`patterns`, `addresses`, `credentials`, `credential_syntax`, `secret_formats`), or by named entity
recognition (`ner_models`, `names`, `people`). They read the text after `decoding`, and
`whole_values` completes what they find.
`operators` then masks it or swaps it for a surrogate.
"""
