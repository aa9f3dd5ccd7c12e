"""What a line did over a period: its yield, where its defects lie, and how its images drift."""
