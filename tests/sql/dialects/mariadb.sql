-- INSERT ... RETURNING keeps the order of its rows
-- writes
-- ordered
INSERT INTO accounts (id, owner) VALUES (13, 'a'), (10, 'b'), (17, 'c') RETURNING id, UPPER(owner), balance;
REPLACE INTO accounts (id, owner) VALUES (2, 'x'), (1, 'y') RETURNING *;
INSERT INTO accounts (id) SELECT id + 100 FROM carts ORDER BY id RETURNING id;

-- DELETE ... RETURNING
-- writes
-- ordered
DELETE FROM accounts WHERE team = 1 ORDER BY balance RETURNING id, accounts.owner;
DELETE FROM accounts WHERE id IN (SELECT account_id FROM carts) RETURNING *;
DELETE FROM accounts WHERE id > 100 ORDER BY id LIMIT 1 RETURNING id;

-- VALUES
WITH v (who, label) AS (VALUES (8, 'a'), (21, 'b')) SELECT label, o.id FROM v JOIN orders o ON o.customer_id = v.who;
SELECT id FROM customers WHERE id < 3 UNION VALUES (2), (500);

-- JSON_TABLE joined to another shard's rows
SELECT c.id, j.n, j.liked, o.id FROM customers c
  JOIN JSON_TABLE(c.profile, '$.likes[*]' COLUMNS (n FOR ORDINALITY, liked VARCHAR(20) PATH '$')) j
  JOIN orders o ON o.customer_id = c.id;

-- OFFSET and FETCH
SELECT id FROM orders ORDER BY id OFFSET 3 ROWS FETCH NEXT 4 ROWS ONLY;
SELECT id, status FROM orders ORDER BY status FETCH FIRST 2 ROWS WITH TIES;

-- Set operations with ALL
SELECT customer_id FROM orders EXCEPT ALL SELECT id FROM customers;
SELECT customer_id FROM orders INTERSECT ALL SELECT customer_id FROM visits;

-- Its own aggregates and windows
SELECT DISTINCT status, MEDIAN(total) OVER (PARTITION BY status) FROM orders;
SELECT DISTINCT PERCENTILE_DISC(0.5) WITHIN GROUP (ORDER BY total) OVER (PARTITION BY status) FROM orders;
SELECT status, GROUP_CONCAT(id ORDER BY id LIMIT 3) FROM orders GROUP BY status;

-- Its version comments, and locking options
SELECT id /*M!100000 , name */ FROM customers WHERE id < 5 FOR UPDATE WAIT 5;
SELECT c.id, o.id FROM customers c JOIN orders o ON o.customer_id = c.id WHERE o.id < 9 LOCK IN SHARE MODE NOWAIT;

-- A recursive table with CYCLE
WITH RECURSIVE chain (id) AS (SELECT 78 UNION ALL SELECT c.referrer_id FROM customers c JOIN chain ON c.id = chain.id)
  CYCLE id RESTRICT SELECT * FROM chain;

-- Assignments that all read the old row
-- writes
SET sql_mode = CONCAT(@@sql_mode, ',SIMULTANEOUS_ASSIGNMENT');
UPDATE accounts SET team = 50, id = id + 100 + COALESCE(team, 0) * 10;
SELECT * FROM accounts;

-- So they do if a subquery reads the table, even on another shard
-- writes
UPDATE accounts SET team = team + 10, memo = team WHERE id IN (SELECT team FROM accounts);
UPDATE accounts SET team = (SELECT MAX(id) FROM accounts), team = team + 1, memo = team WHERE id > 4;
UPDATE accounts SET balance = 3, memo = balance WHERE id = 2 AND id < (SELECT id FROM accounts WHERE id = 3);
SELECT * FROM accounts;

-- ROWNUM() counts across shards
-- writes
SELECT COUNT(*) FROM orders WHERE ROWNUM() < 4;
SELECT MAX(n) FROM (SELECT ROWNUM() AS n FROM orders JOIN order_items ON order_id = orders.id) t;
DELETE FROM accounts WHERE ROWNUM() < 3;
SELECT COUNT(*) FROM accounts;

-- Subqueries in RETURNING
-- writes
INSERT INTO accounts (id, team) VALUES (20, 1), (21, 2) RETURNING id, (SELECT MAX(id) FROM carts), (SELECT name FROM teams WHERE teams.id = team);
