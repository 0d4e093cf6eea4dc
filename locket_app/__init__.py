"""Locket: a key decides which LoRA adapter answers.

The public interface is the command line and `app.py`; every module here is internal.
"""
