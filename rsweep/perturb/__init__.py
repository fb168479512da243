"""Attacks, transforms and inference changes: one module for each family."""
