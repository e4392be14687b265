CREATE TABLE spare AS SELECT * FROM users
SHOW FULL COLUMNS FROM spare
SELECT * FROM spare ORDER BY id LIMIT 9
CREATE TABLE IF NOT EXISTS spare SELECT 1
1064: CREATE TABLE AS SELECT 1 AS a
CREATE TABLE {{schema}}.ignore SELECT 1 AS a
SELECT * FROM `ignore`
CREATE TABLE across SELECT f.*, n.body FROM far f JOIN notes n USING (id)
SHOW COLUMNS FROM across
CREATE TABLE totals (serial INT DEFAULT 3, region_id BIGINT, KEY (total)) SELECT region_id, SUM(amount) AS total FROM logs GROUP BY region_id
SHOW COLUMNS FROM totals
SELECT * FROM totals ORDER BY region_id
1062: CREATE TABLE failed (UNIQUE (region_id)) SELECT region_id FROM logs
SHOW TABLES LIKE 'failed'
CHECKSUM TABLE users, regions, logs
CHECK TABLE logs, far
CREATE INDEX by_amount ON logs (amount)
1061: CREATE INDEX by_amount ON logs (amount)
ALTER TABLE logs DROP FOREIGN KEY logs_ibfk_1, DROP CONSTRAINT positive, DROP INDEX by_amount
ALTER TABLE logs ADD CONSTRAINT placed FOREIGN KEY (region_id) REFERENCES regions (id)
SHOW CREATE TABLE logs
RENAME TABLE across TO swapped, totals TO across, swapped TO totals
SELECT COUNT(*) FROM across
TRUNCATE spare
1051: DROP TABLE missing
refused 1235: ALTER TABLE logs CHANGE id number INT
refused 1235: ALTER TABLE logs ADD serial INT AUTO_INCREMENT UNIQUE
refused 1227: CREATE TABLE remote (a INT) ENGINE = FEDERATED
FLUSH TABLES
CREATE DATABASE IF NOT EXISTS {{schema}}
1007: CREATE DATABASE {{schema}}
ALTER DATABASE CHARACTER SET latin1
SHOW CREATE DATABASE {{schema}}
refused 1235: DROP DATABASE {{schema}}

-- Stored programs.
CREATE TRIGGER rounded BEFORE INSERT ON logs FOR EACH ROW BEGIN DECLARE step, unused INT; SET step = 1, unused = 2; SET NEW.amount = CEIL(NEW.amount) + step; END
INSERT INTO logs VALUES (20, 1, 1.2), (21, 1, 2.2)
CREATE FUNCTION twice(n INT) RETURNS INT DETERMINISTIC RETURN n * 2
SELECT twice(id), amount FROM logs WHERE id > 5 ORDER BY id LIMIT 9
CREATE PROCEDURE note(IN n INT) BEGIN UPDATE notes t SET t.body = 'seen' WHERE t.id = n; END
SELECT trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_schema = DATABASE()
SELECT routine_name, routine_type FROM information_schema.routines WHERE routine_schema = DATABASE() ORDER BY 1
SELECT specific_name, parameter_name FROM information_schema.parameters WHERE specific_schema = DATABASE() ORDER BY 1, 2
DROP TRIGGER rounded
1360: DROP TRIGGER rounded
DROP PROCEDURE note
DROP FUNCTION twice
1305: DROP FUNCTION twice
refused 1227: CREATE PROCEDURE p() SELECT * FROM mysql.user
refused 1227: CREATE PROCEDURE p() SELECT * FROM users
refused 1227: CREATE PROCEDURE p() BEGIN PREPARE s FROM 'SELECT 1'; END
refused 1227: CREATE PROCEDURE p() SET foreign_key_checks = 0
refused 1227: CREATE TRIGGER t BEFORE INSERT ON users FOR EACH ROW SET NEW.id = 1
refused 1227: CREATE TRIGGER t BEFORE INSERT ON regions FOR EACH ROW SET NEW.name = UUID()
refused 1235: CREATE TRIGGER t AFTER INSERT ON users FOR EACH ROW DELETE FROM notes
