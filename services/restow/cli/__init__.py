"""The `restow` command. `main` lists the commands, and each has a module that parses and prints.

A command imports its work inside its functions, so that `--help` stays quick.
"""
