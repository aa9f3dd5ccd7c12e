"""Masks as runs. `CompactMask` is the public face; the other modules work on bare runs."""
