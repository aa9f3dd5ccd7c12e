"""Following parts from frame to frame, and counting them."""
