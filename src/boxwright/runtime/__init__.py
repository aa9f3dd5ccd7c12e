"""Running on the line: models, tiles, tracks, zones and verdicts. Nothing here prints."""
