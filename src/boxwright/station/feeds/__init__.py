"""From cameras to parts: one feed for each kind of trigger, and a worker for each camera."""
