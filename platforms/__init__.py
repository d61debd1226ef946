"""Tries the product on other systems, and as an installed package. docs/platforms.md says how."""
