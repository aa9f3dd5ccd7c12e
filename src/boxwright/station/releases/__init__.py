"""The jobs of a station over time: their versions, their files, and how a new one goes live."""
