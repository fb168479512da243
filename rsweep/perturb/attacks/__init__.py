"""Adversarial attacks: the libraries' adapters, the referee, ladders and the checks on them."""
