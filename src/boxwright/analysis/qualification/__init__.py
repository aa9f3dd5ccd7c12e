"""Qualifying a recipe: what it does on labelled parts, and on worse images of them."""
