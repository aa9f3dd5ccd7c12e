"""Boxwright beside its peers, in one run. Each topic first checks that the answers agree."""
