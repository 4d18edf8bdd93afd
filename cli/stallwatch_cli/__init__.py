"""The `stallwatch` command: one thin module per subcommand."""
