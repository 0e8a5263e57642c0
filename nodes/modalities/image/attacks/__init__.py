"""The attacks that are particular to images."""
