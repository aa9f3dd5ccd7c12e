"""From a part's images to its verdict and its record. `docs/architecture.md` shows the way."""
