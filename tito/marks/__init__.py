"""From scores to marks: whose each is, deadlines, marks by hand, pages and gradebooks."""
