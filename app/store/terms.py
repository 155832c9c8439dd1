from app.store.records import users_of

__all__ = ["users_of"]
