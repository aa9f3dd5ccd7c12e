"""A simulated plant, with a virtual clock, around the station's real pairing, handshake and ledger.

| Module | Simulates |
|---|---|
| `world` | the clock, the seeded chance, and the scenario with its faults |
| `cameras` | cameras of each kind, which lose, delay, double, keep back and replay frames |
| `station` | the station's threads, its detector and its disk. The rest of it is real |
| `carriers` | the link between the PLC and the station, which delays and loses messages |
| `programs` | the PLC: the manual's function block, or a step sequence |
| `block_carriers` | the two blocks over S7, EtherNet/IP or Modbus, with the written programs |
| `structured_text` | runs the PLC's programs |
| `plant` | the belt and the operator. It checks what must hold |

Each image says which part it shows. The same scenario always runs in the same way.
"""
