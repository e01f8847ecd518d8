"""What svigil remembers, in the user's state folder on the cluster."""

from svigil.backend.store.store import JobShelf, Store, Unreadable

__all__ = ["JobShelf", "Store", "Unreadable"]
