"""The `boxwright` command: one module per subcommand, each of which parses, calls and shows."""
