"""The PLC's side of the two blocks, as sources for TIA Portal and Studio 5000."""
