"""The subcommands, one file an area. Each imports its step only when it runs, so that help is instant."""
