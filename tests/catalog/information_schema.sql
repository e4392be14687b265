SELECT table_name, table_type, engine, table_comment FROM information_schema.tables WHERE table_schema = DATABASE() ORDER BY 1
SELECT * FROM information_schema.columns WHERE table_schema = '{{schema}}' ORDER BY table_name, ordinal_position
SELECT * FROM information_schema.schemata WHERE schema_name = DATABASE()
SELECT table_name, index_schema, index_name, column_name FROM information_schema.statistics WHERE table_schema = DATABASE() ORDER BY 1, 3
SELECT * FROM information_schema.key_column_usage WHERE table_schema = DATABASE() ORDER BY table_name, constraint_name
SELECT * FROM information_schema.table_constraints WHERE table_schema = DATABASE() ORDER BY table_name, constraint_name
SELECT * FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE() ORDER BY table_name
SELECT * FROM information_schema.check_constraints WHERE constraint_schema = DATABASE()
SELECT table_name, partition_name FROM information_schema.partitions WHERE table_schema = DATABASE() ORDER BY 1, 2
SELECT COUNT(*) FROM information_schema.collations JOIN information_schema.character_sets USING (character_set_name)
SELECT t.table_name, COUNT(*) FROM information_schema.tables t JOIN information_schema.columns c USING (table_schema, table_name) WHERE t.table_schema = DATABASE() AND t.table_name IN ('logs', 'far') GROUP BY 1 ORDER BY 1
SELECT a.table_name, b.table_name FROM information_schema.tables a LEFT JOIN information_schema.tables b ON b.table_schema = a.table_schema AND b.table_name = a.table_name AND b.table_name LIKE 'l%' WHERE a.table_schema = DATABASE() ORDER BY 1
SELECT information_schema.tables.table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND (table_name = 'far' OR table_name NOT LIKE '%r%') ORDER BY 1
SELECT id, (SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'logs' AND ordinal_position = users.id) AS c FROM users ORDER BY id LIMIT 4
prepared: SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position
1109: SELECT * FROM information_schema.nothing
1044: DELETE FROM information_schema.tables
refused 1227: SELECT * FROM information_schema.innodb_trx
refused 1044: SELECT * FROM performance_schema.threads
USE information_schema
SELECT DATABASE(), COUNT(*) FROM TABLES WHERE table_schema = '{{schema}}'
SHOW TABLES LIKE 'COLUMNS'
DESCRIBE SCHEMATA
SELECT COUNT(*) FROM {{schema}}.users
1044: CREATE TABLE t (a INT)
refused 1305: CALL p()
