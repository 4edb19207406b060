"""Apply override policies: a resource and a member go in, the member's version comes out.

Start at `apply`. `overriders` has each kind of overrider. `parsing`, `editing` and `splicing`
change a YAML or JSON document inside a string field, and keep its formatting.
"""
