"""Finding where a part lies in a frame. The docstring of `Fixture` describes the method."""
