"""One function for each subcommand: flags in, a library call, text out."""
