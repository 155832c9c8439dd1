from app.store.db.database import Database, Duplicate

__all__ = ["Database", "Duplicate"]
