"""What a course is made of: its settings, lessons and milestones, and the progress in it."""
