"""Channels from pretrained networks."""
