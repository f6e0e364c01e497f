"""The code and the recorded results that the milestones use."""
