"""The running line: cameras in, verdicts out."""
