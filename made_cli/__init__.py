"""The `made` command. Each command imports its libraries when it runs, so that `made --help` is quick."""
