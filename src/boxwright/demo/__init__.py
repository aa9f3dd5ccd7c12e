"""What a newcomer runs first: a tour of the commands, and a simulated line."""
