"""Robustness sweeps that answer whether a model may ship."""

__version__ = "0.1.0"
