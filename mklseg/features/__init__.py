"""Descriptors, vocabularies, encoders and pooling."""
