-- JSON operators
SELECT id, profile->>'$.lang', profile->'$.age' FROM customers WHERE profile->>'$.lang' = 'en';
SELECT c.profile->>'$.lang' AS lang, COUNT(*) FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY lang;
SELECT id FROM customers WHERE 'tea' MEMBER OF (profile->'$.likes');
SELECT id, JSON_VALUE(profile, '$.age' RETURNING SIGNED DEFAULT 0 ON EMPTY) FROM customers;

-- LATERAL
SELECT c.id, latest.id FROM customers c,
  LATERAL (SELECT id FROM orders o WHERE o.customer_id = c.id ORDER BY placed_at DESC, id LIMIT 2) latest;
SELECT o.id, t.n FROM orders o LEFT JOIN LATERAL (SELECT SUM(qty) AS n FROM order_items i WHERE i.order_id = o.id) t ON TRUE;

-- JSON_TABLE joined to another shard's rows
SELECT c.id, j.n, j.liked, o.id FROM customers c
  JOIN JSON_TABLE(c.profile, '$.likes[*]' COLUMNS (n FOR ORDINALITY, liked VARCHAR(20) PATH '$')) j
  JOIN orders o ON o.customer_id = c.id;

-- Row aliases in upserts
-- writes
INSERT INTO accounts (id, balance) VALUES (1, 5), (2, 6), (11, 7) AS new ON DUPLICATE KEY UPDATE balance = accounts.balance + new.balance;
INSERT INTO accounts (id, balance) VALUES (3, 5), (12, 7) AS new (k, b) ON DUPLICATE KEY UPDATE balance = b * 2, id = k;
INSERT INTO accounts SET id = 4, memo = 'set' AS new ON DUPLICATE KEY UPDATE memo = new.memo, id = new.id;
SELECT * FROM accounts;

-- TABLE
-- ordered
TABLE order_items ORDER BY id LIMIT 5 OFFSET 2;
SELECT COUNT(*) FROM (TABLE orders) t JOIN customers c ON c.id = t.customer_id;
SELECT COUNT(*) FROM (TABLE visits UNION TABLE visits) t;

-- VALUES
SELECT c.name, v.column_1 FROM (VALUES ROW(1, 'a'), ROW(2, 'b')) v JOIN customers c ON c.id = v.column_0;
SELECT v.label, o.id FROM (VALUES ROW(8, 'a'), ROW(21, 'b')) v (who, label) JOIN orders o ON o.customer_id = v.who;
SELECT id FROM customers WHERE id < 3 UNION VALUES ROW(2), ROW(500);

-- INSERT from VALUES ROW and from TABLE
-- writes
INSERT INTO stock VALUES ROW('cup', 1, 1), ROW('cup', 2, 2);
REPLACE INTO stock TABLE stock;
SELECT * FROM stock;

-- Optimizer hints
SELECT /*+ JOIN_ORDER(o, c) NO_INDEX(o by_customer) MAX_EXECUTION_TIME(60000) */ c.id, o.id FROM customers c JOIN orders o ON o.customer_id = c.id;
SELECT /*+ SET_VAR(sort_buffer_size = 1000000) */ status, COUNT(*) FROM orders GROUP BY status;

-- Locking options
SELECT c.id, o.id FROM customers c JOIN orders o ON o.customer_id = c.id WHERE o.id < 9 FOR SHARE OF c NOWAIT;
SELECT id FROM customers ORDER BY id LIMIT 3 FOR UPDATE SKIP LOCKED;

-- GROUPING, and a rollup in order
-- ordered
SELECT status, GROUPING(status), SUM(total) FROM orders GROUP BY status WITH ROLLUP ORDER BY GROUPING(status), 3;

-- A common table before a write
-- writes
WITH spent AS (SELECT account_id, SUM(total) AS total FROM carts GROUP BY account_id)
  UPDATE accounts a JOIN spent s ON s.account_id = a.id SET a.balance = a.balance - s.total;
WITH idle AS (SELECT account_id FROM tokens WHERE uses = 0) DELETE FROM accounts WHERE id IN (TABLE idle);
SELECT * FROM accounts;

-- A subquery may not read the table that is written, even on another shard
-- writes
-- error
UPDATE accounts SET team = (SELECT team FROM accounts WHERE id = 3) WHERE id = 2;
-- error
DELETE FROM accounts WHERE id = 2 AND team < (SELECT team FROM accounts WHERE id = 3);
