"""The PLC's side of the handshake, played to try a station without hardware."""
