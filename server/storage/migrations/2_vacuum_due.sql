-- Version 1 left old copies of rows in the free parts of its pages. While this table has a row, the
-- next deletion rewrites the whole file.
CREATE TABLE vacuum_due (due INTEGER NOT NULL) STRICT;
INSERT INTO vacuum_due SELECT 1 FROM audit_log LIMIT 1;
