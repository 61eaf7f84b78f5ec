"""The command line: the only code that imports typer or rich, prints or exits."""
