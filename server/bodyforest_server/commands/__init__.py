"""One module a command. Each imports heavy packages inside its function, so that `--help` is quick."""
