from graphtool.cli.app import console

console()
