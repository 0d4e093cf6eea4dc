"""The Gate tab: key sets, training, proof, the keys' life cycle and the access log."""
