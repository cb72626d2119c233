"""Data types and protocols that every other package shares. Depends only on numpy."""
