-- An upsert gives a row the key of another shard
-- writes
INSERT INTO accounts (id, owner) VALUES (1, 'x'), (20, 'y'), (2, 'z'), (1, 'again') ON DUPLICATE KEY UPDATE id = id + 101;
SELECT * FROM accounts;
SELECT owner FROM accounts WHERE id = 102;

-- Onto a key in use, it fails and keeps nothing
-- writes
-- error
INSERT INTO accounts (id) VALUES (30), (1) ON DUPLICATE KEY UPDATE id = 2;
SELECT * FROM accounts;

-- An upsert changes a text key
-- writes
INSERT INTO tokens (uuid) VALUES ('tok-a'), ('tok-b'), ('tok-c') ON DUPLICATE KEY UPDATE uuid = CONCAT('old-', uuid), uses = uses + 1;
SELECT * FROM tokens WHERE uuid IN ('old-tok-a', 'old-tok-b');
SELECT * FROM tokens;

-- The key reads a column that was assigned before it, as that column stored it
-- writes
UPDATE accounts SET team = id * 10 + 0.5, id = team + 100;
SELECT * FROM accounts;
UPDATE accounts SET team = '2.5', id = id + team * 1001;
UPDATE accounts SET team = 2.5e0, id = id + team * 10001;
SELECT * FROM accounts;

-- A subquery reads a column that was assigned before it
-- writes
UPDATE accounts SET team = 2, owner = UPPER(owner), balance = balance / 3,
  memo = CONCAT(owner, balance, (SELECT COUNT(*) FROM carts WHERE account_id = team));
SELECT * FROM accounts;

-- A quotient is stored with more digits than it prints
-- writes
UPDATE accounts SET balance = (SELECT SUM(total) / 24545 FROM carts) WHERE id < 3;
INSERT INTO takings (day, amount) SELECT '2024-03-01' + INTERVAL id DAY, 99 / 20001 FROM accounts;
SELECT * FROM accounts;
SELECT * FROM takings;

-- A joined UPDATE of a table without a key, with equal rows and rows that become equal
CREATE TABLE tally (who BIGINT, n INT, word VARCHAR(5));
INSERT INTO tally VALUES (8, 1, 'a'), (8, 1, 'a'), (8, 2, 'a'), (8, 1, 'A'), (21, 1, NULL), (NULL, NULL, NULL);
UPDATE tally t JOIN orders o ON o.customer_id = t.who SET t.n = t.n + 1;
SELECT * FROM tally;
UPDATE tally t RIGHT JOIN orders o ON o.customer_id = t.who SET t.n = 9;
DELETE t FROM tally t RIGHT JOIN orders o ON o.customer_id = t.who AND t.word = 'a';
SELECT * FROM tally;
DROP TABLE tally;

-- A row whose new key UPDATE IGNORE skips stays on its shard
-- writes
UPDATE IGNORE accounts SET id = id + 1 ORDER BY id;
SELECT owner FROM accounts WHERE id = 1;
SELECT id, owner FROM accounts WHERE id IN (2, 7, 8, 9);

-- Keys that close a gap change in their own order
-- writes
UPDATE accounts SET id = id - 1;
SELECT * FROM accounts;

-- An ENUM and a date are numbers to a numeric column
-- writes
UPDATE accounts a JOIN carts c ON c.id = 1500 SET a.team = c.state;
INSERT INTO audit (id, account_id) SELECT id + 100, state FROM carts;
INSERT INTO audit (id, account_id) SELECT id + 10000, logged_at FROM audit WHERE id IN (1, 2);
SELECT * FROM accounts;
SELECT * FROM audit;

-- A subquery reads bytes that were assigned before it
-- writes
UPDATE accounts SET data = 'tok-a', team = (SELECT COUNT(*) FROM tokens WHERE uuid = data);
SELECT * FROM accounts;

-- Assignments see the ones before them, although a subquery reads the table through a copy
-- writes
UPDATE accounts SET team = team + 10, memo = team WHERE id >= (SELECT least FROM (SELECT MIN(id) AS least FROM accounts) t);
SELECT * FROM accounts;

-- Whether they do through a derived table that can be merged depends on the flavour
-- writes
UPDATE accounts SET team = team + 10, memo = team WHERE id >= (SELECT MIN(id) FROM (SELECT id FROM accounts) t);
UPDATE accounts SET balance = 1, memo = balance WHERE id = 2 AND id < (SELECT id FROM (SELECT id FROM accounts WHERE id = 3) t);
SELECT * FROM accounts;

-- And in a join across shards
-- writes
UPDATE carts c LEFT JOIN accounts a ON a.id = c.account_id SET c.total = a.team, c.account_id = c.total;
UPDATE carts c STRAIGHT_JOIN accounts a ON a.id = c.account_id SET a.team = 77, a.memo = a.team;
SELECT * FROM carts;
SELECT * FROM accounts;

-- _rowid in a write
-- writes
UPDATE accounts SET team = _rowid, _rowid = _rowid + 101 WHERE _rowid IN (SELECT account_id FROM carts) ORDER BY _rowid LIMIT 3;
SELECT * FROM accounts WHERE _rowid IN (102, 103, 105, 7);

-- sql_safe_updates holds for a write whose rows are found first
-- writes
SET sql_safe_updates = 1;
-- error
UPDATE accounts SET id = id + 100;
-- error
DELETE FROM accounts WHERE team + 0 IN (SELECT MAX(account_id) FROM carts);
UPDATE accounts SET id = 103 WHERE id = 2;
UPDATE accounts SET team = 3 WHERE memo IS NULL ORDER BY id LIMIT 2;
SELECT * FROM accounts;

-- A joined write under LOCK TABLES, with a table that is locked for reading
-- writes
LOCK TABLES accounts a WRITE, carts c READ;
UPDATE accounts a JOIN carts c ON c.account_id = a.id SET a.team = 5;
UNLOCK TABLES;
SELECT * FROM accounts;

-- An upsert's subquery reads a global table, or the rows that are placed with its own
-- writes
INSERT INTO accounts (id) VALUES (1), (3), (50) ON DUPLICATE KEY UPDATE memo = (SELECT name FROM teams WHERE teams.id = accounts.team);
INSERT INTO carts (id) VALUES (1), (3000), (50) ON DUPLICATE KEY UPDATE total = (SELECT SUM(qty) FROM cart_lines WHERE cart_id = carts.id);
SELECT * FROM accounts;
SELECT * FROM carts;

-- The key of a new row reads a column before it
-- writes
INSERT INTO accounts (team, id) VALUES (10, team + 1), (19.6, team + 2);
SELECT * FROM accounts WHERE id IN (11, 22);
