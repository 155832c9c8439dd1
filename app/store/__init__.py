"""Everything that Smriti remembers, and the only SQL. One code path serves SQLite and PostgreSQL.

Other packages come in through two facades: `store.Store` for calls, and `audit_store.AuditStore` for audits.
"""
