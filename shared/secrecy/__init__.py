"""The mathematics of secret keys. `docs/security.md` has the argument that it serves."""
