"""The handshake over Modbus TCP."""
