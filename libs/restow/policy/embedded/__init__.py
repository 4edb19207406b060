"""Edit a YAML or JSON document inside a string: text and JSON pointers in, text out.

Readers disagree about what `01980`, `y` or `1.10` mean, so no value is ever loaded and dumped
again. `parsing` finds where each value stands, `editing` notes the changes, and `splicing` writes
them into the original text.
"""
