"""Read and validate users' files: paths go in, Kubernetes objects or InputErrors come out.

Start at `files`. `yaml_reader` parses YAML as kubectl does, and `unknown_fields` finds typos.
"""
