"""One file, one function, one command. This folder is the registry."""
