"""Where frames come from. A source yields frames, and knows nothing of models."""
