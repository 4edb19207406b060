"""Read and validate users' files: paths go in, Kubernetes objects or InputErrors come out."""
