"""The two blocks in a Siemens or Allen-Bradley PLC's memory, which the station polls."""
