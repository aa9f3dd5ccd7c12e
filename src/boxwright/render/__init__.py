"""Drawing, charts and pages. Everything here returns pixels or text."""
