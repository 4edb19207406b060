from restow.runtime.stalls import collecting

__all__ = ["collecting"]
