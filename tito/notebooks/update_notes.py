"""The words by which the notes that `tito update` leaves in a notebook are known."""

NOTE = "**From `tito update`:** "
GONE = "is no longer in this lesson. Your version is kept below."
