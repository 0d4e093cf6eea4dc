"""Trains and runs the gate, the small network that maps a key to an adapter.

`inference` runs it for a request, `trainer` trains and checks it, and `key_manager` keeps it in
step with the stored keys. `training_server` lets a command use the model of a running server.
"""
